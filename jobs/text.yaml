# A sentiment model on SST-2. Needs the "text" extra and dev.tsv from the GLUE benchmark's SST-2.zip:
#   rsweep run jobs/text.yaml data.source=/path/to/dev.tsv --out runs/text
name: sst2-user-input
model:
  source: hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english
data: {source: data/sst2_dev.tsv, input: sentence, label: label, modality: text}
robustness:
  typos:
    algorithm: text.typos
    level: [0.1, 0.2, 0.4]
    label_preserving: a reader still sees the sentiment through one slip in a word
  lookalikes:
    algorithm: text.lookalikes
    level: [0.1]
  shouting:
    algorithm: text.case
    level: [1]
    constructor: {style: upper}
  cut:
    algorithm: text.truncation
    level: [0.25]
slices: [length]
requirements:
  - {assessor: typos, level: 0.1, metric: accuracy, max_drop: 0.05}
