# @package _global_
defaults:
  - /head@heads.authorship: authorship
  - override /data: llmtrace_classification
  - override /phases: tuned

main: authorship
