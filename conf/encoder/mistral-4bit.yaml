# @package _global_
defaults:
  - mistral
  - _self_

encoder:
  quantization: 4bit
micro_tokens: 4096
preset:
  name: mistral-4bit
