# A model of solubility in water. Needs the "chem" extra and MoleculeNet's ESOL file, delaney-processed.csv:
#   python jobs/prepare.py esol /path/to/delaney-processed.csv
#   rsweep run jobs/regression.yaml --out runs/regression
name: esol-preparation
task: regression
model:
  source: models/molecules.py:solubility
  args: {train: data/esol_train.csv}
data: {source: data/esol_test.csv, input: smiles, label: solubility, modality: molecule}
robustness:
  spelling:
    algorithm: molecule.randomised_smiles
  preparation:
    algorithm: [molecule.tautomer, molecule.standardisation]
  charge:
    algorithm: molecule.protonation
    level: [2, 7.4]
metrics: [rmse, mae, spearman, within_1]
