# A model of antimicrobial peptides. Needs modlamp/data/AMPvsUniProt.csv from the modlAMP package:
#   python jobs/prepare.py peptides /path/to/AMPvsUniProt.csv
#   rsweep run jobs/protein.yaml --out runs/protein
# A mutation may truly change a peptide's activity, so these results are reported as sensitivity.
name: antimicrobial-peptides
model:
  source: models/sequences.py:antimicrobial
  args: {train: data/peptides_train.csv}
data: {source: data/peptides_test.csv, input: sequence, label: antimicrobial, modality: protein}
robustness:
  mutations:
    algorithm: [protein.mutation, protein.conservative_mutation]
    level: [0.1, 0.3]
  incomplete:
    algorithm: [protein.truncation, protein.masking]
    level: [0.25, 0.5]
slices: [length]
