defaults:
  - classifier
  - _self_

column: data_type
weight: 0.3
