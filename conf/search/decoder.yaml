# @package _global_
# train.py -m task=detect +search=decoder
sweep:
  trials: 24
  space:
    - heads.intervals.num_queries=10,20,45
    - heads.intervals.encoder_layers=range(1,4)
    - heads.intervals.decoder_layers=range(2,5)
    - heads.intervals.input_dropout=interval(0,0.5)
    - preset.frozen.lr=tag(log,interval(1e-4,2e-3))
