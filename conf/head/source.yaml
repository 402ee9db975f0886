defaults:
  - classifier
  - _self_

column: source
unlisted: skip
weight: 0.3
