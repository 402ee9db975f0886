# @package _global_
# Sized for two CPU cores without bf16.
generators:
  main:
    model: distilbert/distilgpt2
    batch_size: 128
    context_words: 16
    sentence_words: 28
    tokens_per_word: 2.2
    temperature: 1.0
data:
  path: pydoc_data  # for the data card
texts: 500
routes: {create: 0.35, delete: 0, expand: 0, update: 0, fill_gaps: 3, continue: 0}
gap_share: 0.3
filters:
  language: false  # it needs the `corpus` extra
