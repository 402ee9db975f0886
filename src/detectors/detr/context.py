"""The decoder's front: it narrows the encoder's states and lets each token see the others."""

from torch import Tensor, nn

from detectors.detr.config import ContextConfig
from detectors.detr.geometry import sine
from detectors.detr.layers import EncoderLayer, NormMlp
from detectors.detr.pooling import DecayPooling, PoolingLayer


class Context(nn.Module):
    def __init__(self, config: ContextConfig, input_width: int) -> None:
        super().__init__()
        self.projection = NormMlp(input_width, config.width, config.width, config.input_dropout, config.activation)
        self.scales = config.attention_heads if config.mixing == "pooling" else 0
        layer = PoolingLayer if self.scales else EncoderLayer
        self.encoder = nn.ModuleList(layer(config) for _ in range(config.encoder_layers))

    def encode(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """From `states` (B, T, D) and `mask` (B, T), the memory and each token's position code, both (B, T, d)."""
        memory = self.projection(states)
        positions = sine(mask.cumsum(1) / (mask.sum(1, keepdim=True) + 1e-6), memory.shape[-1]).to(memory.dtype)
        seen = (DecayPooling(mask, self.scales, memory.dtype),) if self.scales else (positions, mask)
        for layer in self.encoder:
            memory = layer(memory, *seen)
        return memory, positions
