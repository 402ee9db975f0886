kind: tagger
width: ${preset.decoder.width}
attention_heads: ${preset.decoder.attention_heads}
feedforward: ${preset.decoder.feedforward}
encoder_layers: ${preset.decoder.encoder_layers}
num_queries: ${preset.decoder.num_queries}
dropout: ${preset.decoder.dropout}
input_dropout: ${preset.decoder.input_dropout}
attention_dropout: 0.0  # fused attention on a CPU has none
activation: gelu
fallback:  # for what is neither set nor taken from init_from
  mixing: pooling
  token_scale: 0.06
  sole_author: true
