# MixSet: each row holds an original, human or machine, and its revision by the other side. No boundary is given.
path: null
texts:
  HWT_sentence: human
  MGT_sentence: ai
  "*_output": mixed
columns:
  id: null  # every file counts from 1
  data_type: category?
