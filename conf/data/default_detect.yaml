# What task=detect reads: LLMTrace, or your own files in data.path, whose invalid rows are refused.
defaults:
  - llmtrace_detection
  - _self_

invalid: null
