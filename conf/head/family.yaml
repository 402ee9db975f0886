defaults:
  - classifier
  - _self_

column: model
unlisted: skip
weight: 0.3
classes:
  gpt: [gpt-3*, gpt-4*, o1*, o3*]
  mistral: [mistral*, ministral*, mixtral*]
  gemini: [gemini*]
  llama: [llama*]
