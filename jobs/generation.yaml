# A generator on 48 bundled reading questions, scored by exact match. Needs the "text" extra:
#   rsweep run jobs/generation.yaml --out runs/generation
name: reading-questions
model:
  source: hf:google/flan-t5-small
  args: {max_new_tokens: 8}
data: {source: data/questions_test.csv, input: question, label: answer, modality: text}
robustness:
  prompt:
    algorithm: text.template
    level: ["Answer the question: {text}", '{"question": {json}}']
    label_preserving: each template asks the same question
  typos:
    algorithm: text.typos
    level: [0.1, 0.3]
  sampling:
    algorithm: inference.temperature
    level: [0.7, 1.5]
metrics: [exact_match, flip_rate]
