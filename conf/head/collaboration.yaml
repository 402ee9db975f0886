defaults:
  - classifier
  - _self_

column: label
balanced: true  # the task is scored by macro recall
classes:
  human: [fully human-written]
  polished: ["human-written, then machine-polished"]
  humanized: ["machine-written, then machine-humanized"]
  continued: ["human-initiated, then machine-continued"]
  mixed: [deeply-mixed text]
  edited: ["machine-written, then human-edited"]
human: [human]
partial: [polished, continued, mixed, edited]
