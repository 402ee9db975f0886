# @package _global_
encoder:
  name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  window: 512
  dropout: 0.0
  lora: {dropout: 0.0, embeddings: true}
preset:
  name: minilm-multi
  frozen: {depth: 0.667, epochs: 6, batch_tokens: 4096, lr: 1e-3, warmup_steps: 100}
  tuned: {depth: 0.333, epochs: 2, batch_tokens: 3072, lr: 1e-3, warmup_steps: 50, lora_lr: 1.5e-3, full_lr: 2e-4, top_layers: 2}
  decoder: {width: 128, attention_heads: 4, feedforward: 256, encoder_layers: 2, decoder_layers: 2, num_queries: 20, dropout: 0.0, input_dropout: 0.2}
  classifier: dense_tanh
