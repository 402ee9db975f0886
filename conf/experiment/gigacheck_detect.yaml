# @package _global_
# GigaCheck's detector. docs/papers.md lists the departures.
seed: 8888
encoder:
  depth: 1.0
  undisguise: false
heads:
  intervals:
    width: 256
    attention_heads: 8
    feedforward: 1024
    encoder_layers: 3
    decoder_layers: 3
    num_queries: 45
    dropout: 0.1
    attention_dropout: 0.1
    input_dropout: 0.5
    coordinates: characters
    presence_weight: 0.0
cache:
  enabled: false
phases:
  - train: heads
    epochs: 150
    batch_rows: 512
    lr: 2e-4
    eps: 1e-8
    weight_decay: 1e-4
    warmup_steps: 100
    schedule: cosine
    final_lr_share: 0.5
    crop: {probability: 0.5, mixed_probability: 0.2}
