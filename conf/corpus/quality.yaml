# @package _global_
# Settings of `detectors corpus quality`. QualityConfig holds their defaults, and docs/corpus.md lists them.
data: {}
