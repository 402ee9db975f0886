# @package _global_
defaults:
  - /head@heads.authorship: authorship
  - /head@heads.intervals: intervals
  - override /data: default_joint
  - override /phases: lora
  - _self_

main: authorship
monitor: [authorship.auroc, intervals.map50_95]
heads:
  intervals:
    weight: 0.1  # its loss is over ten times a classifier's
