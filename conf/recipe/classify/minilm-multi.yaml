# @package _global_
# A recipe adjusts one task for one encoder. This encoder is so small that training all of it costs little more than adapters.
encoder:
  window: 256  # a 200-word passage then fills a window
  lora: {rank: 64, embeddings: false}
heads:
  authorship: {doubt: 0.5}
preset:
  tuned:
    train: ${detectors.if:${oc.select:encoder.quantization,null},lora,all}  # quantised weights cannot train
    encoder_lr: ${detectors.if:${oc.select:encoder.quantization,null},${.lora_lr},${.full_lr}}
    lora_lr: 1e-3
    crop: {probability: 0.0, mixed_probability: 0.0}  # one window of each text, so that long ones weigh no more
