# M4: each row holds a human text and a machine text on the same prompt. Its `source` is the domain.
path: null
texts:
  human_text: human
  machine_text: ai
columns:
  data_type: source?
  source: source?
