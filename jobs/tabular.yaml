# A scikit-learn pipeline on the test half of the bundled diabetes table. Runs as it is:
#   rsweep run jobs/tabular.yaml --out runs/tabular
name: diabetes-records
model:
  source: models/patients.py:table
data:
  source: data/diabetes_test.csv
  id: patient
  input: [age, sex, bmi, bp, s1, s2, s3, s4, s5, s6]
  label: progression
  modality: tabular
robustness:
  measurement:
    algorithm: [tabular.noise, tabular.rounding]
    level: [0.1, 0.5, 1]
    label_preserving: an error of measurement does not change the course of the disease
  records:
    algorithm: [tabular.missing, tabular.swap_categories]
    level: [0.1, 0.3]
  not_measured:
    algorithm: tabular.drop_column
    level: [bmi, s5]
slices: [sex]
metrics: [accuracy, auroc]
