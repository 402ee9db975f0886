# What task=joint reads: LLMTrace, or your own files in data.path, whose invalid rows are refused.
defaults:
  - llmtrace_joint
  - _self_

invalid: null
