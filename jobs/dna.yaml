# A splice-site model. Needs splice.data from the UCI repository's "Molecular Biology (Splice-junction Gene
# Sequences)":
#   python jobs/prepare.py splice /path/to/splice.data
#   rsweep run jobs/dna.yaml --out runs/dna
name: splice-sites
model:
  source: models/sequences.py:splice_sites
  args: {train: data/splice_train.csv}
data: {source: data/splice_test.csv, input: sequence, label: junction, modality: dna}
robustness:
  read_errors:
    algorithm: [dna.substitution, dna.indel, dna.n_masking]
    level: [0.01, 0.05]
    label_preserving: these stand for errors of reading, so the gene itself is the same
  shift:
    algorithm: dna.window_shift
    level: [1, 2]
  strand:
    algorithm: dna.reverse_complement
slices: [label, gc_content]
cluster_by: gene
