"""The decoder's settings. The defaults are the published ones."""

from dataclasses import dataclass


@dataclass
class ContextConfig:
    width: int = 256
    attention_heads: int = 8
    feedforward: int = 1024
    encoder_layers: int = 3
    dropout: float = 0.1
    attention_dropout: float = 0.1
    input_dropout: float = 0.5
    activation: str = "relu"
    """Or `gelu`, which has no kink for rounding to tip, so that runs agree on any number of processes."""
    mixing: str = "attention"
    """How the encoder layers let a token see the others. Or `pooling`, which learns from far fewer texts."""


@dataclass
class DetrConfig(ContextConfig):
    decoder_layers: int = 3
    num_queries: int = 45
    temperature: float = 10000.0
    """Of the anchors' sine embedding."""

    denoising_groups: int = 5
    centre_noise: float = 0.6
    width_noise: float = 0.7

    match_l1: float = 5.0
    match_giou: float = 1.0
    match_focal: float = 2.0
    match_anchor: float = 1.0

    l1_weight: float = 10.0
    giou_weight: float = 1.0
    focal_weight: float = 2.0
    quality_weight: float = 0.0
    """Of a loss that trains each score to say how well its interval fits."""
    denoising_l1_weight: float = 9.0
    denoising_giou_weight: float = 3.0
