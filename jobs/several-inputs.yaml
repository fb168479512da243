# A model that reads a note and a blood panel, on the bundled diabetes table. Runs as it is:
#   rsweep run jobs/several-inputs.yaml --out runs/several-inputs
name: note-and-blood
model:
  source: models/patients.py:note_and_blood
  class_names: [fast, slow]
data:
  source: data/diabetes_test.csv
  id: patient
  input: {note: note, blood: [s1, s2, s3, s4, s5, s6]}
  modality: {note: text, blood: tabular}
  label: progression
robustness:
  absent:
    algorithm: inputs.missing
    level: [note, blood]
  typos:
    algorithm: text.typos
    input: note
    level: [0.2, 0.5]
  noise:
    algorithm: tabular.noise
    input: blood
    level: [0.25, 1]
