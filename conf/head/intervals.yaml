# The decoder, with a tagger's intervals as its anchors.
defaults:
  - tagger
  - _self_

kind: intervals
decoder_layers: ${preset.decoder.decoder_layers}
tagger_weight: 1.0
quality_weight: 0.5
focal_weight: 0.0
l1_weight: 1.0
giou_weight: 0.2
denoising_groups: 2
denoising_l1_weight: 1.0
denoising_giou_weight: 0.2
