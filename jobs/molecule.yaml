# Two models of blood-brain barrier penetration. Needs the "chem" extra and MoleculeNet's BBBP.csv:
#   python jobs/prepare.py bbbp /path/to/BBBP.csv
#   rsweep run jobs/molecule.yaml --out runs/molecule
name: bbbp-notation
models:
  fingerprint:
    source: models/molecules.py:fingerprint
    args: {train: data/bbbp_train.csv, label: penetrates}
  characters:
    source: models/molecules.py:characters
    args: {train: data/bbbp_train.csv, label: penetrates}
data: {source: data/bbbp_test.csv, input: smiles, label: penetrates, modality: molecule}
robustness:
  spelling:
    algorithm: molecule.randomised_smiles
  charge:
    algorithm: molecule.protonation
    level: [7.4]
  salts:
    algorithm: molecule.salt
    level: [add, strip]
  stereo:
    algorithm: molecule.stereochemistry
    level: [remove]
metrics: [accuracy, changed_share]
cluster_by: scaffold
requirements:
  - {assessor: spelling, metric: accuracy, max_drop: 0.05}
