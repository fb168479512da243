# A screen for the few very soluble molecules. Needs the "chem" extra and MoleculeNet's ESOL file,
# delaney-processed.csv:
#   python jobs/prepare.py esol /path/to/delaney-processed.csv
#   rsweep run jobs/screening.yaml --out runs/screening
name: soluble-screen
task: ranking
model:
  source: models/molecules.py:fingerprint
  args: {train: data/esol_train.csv, label: very_soluble}
data: {source: data/esol_test.csv, input: smiles, label: very_soluble, modality: molecule}
robustness:
  charge:
    algorithm: molecule.protonation
    level: [7.4]
  library:
    algorithm: screening.subset
    level: [0.5]
  decoys:
    algorithm: screening.decoy_ratio
    level: [1, 5]
metrics: [auroc, enrichment_5, bedroc_20, active_share]
