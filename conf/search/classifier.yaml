# @package _global_
# train.py -m task=classify phases=frozen +search=classifier
sweep:
  trials: 24
  space:
    - heads.authorship.architecture=linear,dense_tanh,mlp
    - heads.authorship.pooling=last,mean
    - heads.authorship.dropout=interval(0,0.5)
    - preset.frozen.lr=tag(log,interval(1e-4,1e-2))
