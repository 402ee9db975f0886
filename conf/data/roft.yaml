# RoFT's generation files: human sentences, then the machine sentences that follow them.
path: null
parts:
  prompt: human
  generation: ai
columns:
  topic_id: prompt-index?
