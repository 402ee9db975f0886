# Settings of `detectors evaluate`. docs/evaluation.md lists them all, with their defaults.
defaults:
  - data: null  # a preset, such as data=llmtrace_detection; data.path=DIR needs none
  - lang: null  # every row, unless lang=en, ru or bi
  - _self_

model: null  # an export's folder or hub id
predictions: null  # a file of saved predictions, ours or another detector's
split: test
output: reports/${now:%Y-%m-%d_%H-%M-%S}
