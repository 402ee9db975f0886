# What task=classify reads: LLMTrace, or your own files in data.path, whose invalid rows are refused.
defaults:
  - llmtrace_classification
  - _self_

invalid: null
