# @package _global_
defaults:
  - deberta
  - _self_

encoder:
  name: microsoft/mdeberta-v3-base
preset:
  name: mdeberta
