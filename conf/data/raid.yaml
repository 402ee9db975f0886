# RAID's labelled CSV files. Every model but `human` is a machine; `source_id` ties a text to its human original.
path: null
columns:
  label: model?
  model: model?
  topic_id: source_id?
labels:
  human: human
  "*": ai
