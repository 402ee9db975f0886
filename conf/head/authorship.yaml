defaults:
  - classifier
  - _self_

column: label
classes:
  human: [human]
  ai: [ai, mixed]
human: [human]
