# @package _global_
# A recipe adjusts one task for one encoder. This encoder is too small to learn enough through adapters.
encoder:
  window: 256  # a 200-word passage then fills a window
heads:
  authorship: {doubt: 0.5}
preset:
  tuned:
    train: all
    encoder_lr: ${.full_lr}
