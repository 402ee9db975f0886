# @package _global_
defaults:
  - /head@heads.intervals: intervals

main: intervals
