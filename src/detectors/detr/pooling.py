"""An encoder layer in which each token sees averages of the tokens to its left and to its right.

A change of author shows as a difference between the two sides, which attention would first have to learn to look for.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from detectors.detr.config import ContextConfig
from detectors.detr.layers import FeedForward

_SHORTEST, _LONGEST = 2.5, 160.0  # tokens, over which a neighbour's weight falls to 1/e
_FAINTEST = -40.0  # smaller weights would be subnormal numbers, which are slow
_BLOCK = 16


class DecayPooling:
    """A batch's averaging weights, for several scales.

    Tokens are weighed one by one within a block. All that lies beyond it comes in as one decayed sum from each side.
    """

    def __init__(self, mask: Tensor, scales: int, dtype: torch.dtype = torch.float32) -> None:
        self.mask = mask
        self._blocks = (mask.shape[1] + _BLOCK - 1) // _BLOCK
        rates = torch.linspace(-math.log(_SHORTEST), -math.log(_LONGEST), scales, device=mask.device).exp()

        def decay(distance: Tensor) -> Tensor:
            return (-rates[:, None, None] * distance).clamp(_FAINTEST, 0.0).exp().to(dtype) * (distance >= 0)

        token, block = (torch.arange(count, device=mask.device) for count in (_BLOCK, self._blocks))
        leftward, entering = decay(token[:, None] - token), decay(token[:, None] + 1)
        none = torch.zeros_like(entering)
        self._leaving = torch.cat([leftward[:, -1:], leftward[:, :, :1].mT], dim=1)
        earlier = decay(_BLOCK * (block[:, None] - block - 1))
        self._between = torch.stack([earlier, earlier.mT], dim=1)
        sides = [torch.cat([leftward, entering, none], dim=2), torch.cat([leftward.mT, none, entering.flip(1)], dim=2)]
        self._within = torch.cat(sides, dim=1)
        self._shares = 1 / (self._sums(mask[..., None, None].expand(-1, -1, scales, 1).to(dtype)) + 0.5)

    def averages(self, values: Tensor) -> Tensor:
        """(B, T, d) to (B, T, 2d). Each scale has its own share of the channels."""
        values = (values * self.mask[..., None]).unflatten(2, (len(self._within), -1))
        return (self._sums(values) * self._shares).flatten(2)

    def _sums(self, values: Tensor) -> Tensor:
        """(B, T, scale, c) to (B, T, side, scale, c)."""
        rows, tokens, scales, channels = values.shape
        values = functional.pad(values, (0, 0, 0, 0, 0, self._blocks * _BLOCK - tokens))
        blocks = values.reshape(rows, self._blocks, _BLOCK, scales, channels).permute(3, 2, 1, 0, 4).flatten(2)
        leaving = (self._leaving @ blocks).unflatten(2, (self._blocks, -1))
        sums = self._within @ torch.cat([blocks, (self._between @ leaving).flatten(2)], dim=1)
        sums = sums.reshape(scales, 2, _BLOCK, self._blocks, rows, channels).permute(4, 3, 2, 1, 0, 5)
        return sums.flatten(1, 2)[:, :tokens]


class PoolingLayer(nn.Module):
    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(2 * config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)
        self.feedforward = FeedForward(config)

    def forward(self, x: Tensor, pooling: DecayPooling) -> Tensor:
        """`x` is (B, T, d)."""
        sides = pooling.averages(functional.gelu(self.value(x)))
        return self.feedforward(self.norm(x + self.dropout(self.output(sides))))
