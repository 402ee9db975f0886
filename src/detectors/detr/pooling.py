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


class Surroundings:
    """A batch's averaging weights, for several reaches."""

    def __init__(self, mask: Tensor, reaches: int) -> None:
        self.mask = mask
        position = torch.arange(mask.shape[1], device=mask.device)
        rates = torch.linspace(-math.log(_SHORTEST), -math.log(_LONGEST), reaches, device=mask.device).exp()
        distance = position[:, None] - position
        decay = (-rates[:, None] * position).clamp(min=_FAINTEST).exp()
        leftward = decay[:, distance.abs()] * (distance >= 0)
        self._weights = torch.cat([leftward, leftward.transpose(1, 2)], dim=1)
        self._totals = (self._weights @ mask.t().float())[..., None] + 0.5

    def averages(self, values: Tensor) -> Tensor:
        """(B, T, d) to (B, T, 2d). Each reach has its own share of the channels."""
        rows, reaches = values.shape[0], self._weights.shape[0]
        by_reach = (values * self.mask[..., None]).unflatten(2, (reaches, -1)).permute(2, 1, 0, 3).flatten(2)
        means = self._weights.bmm(by_reach).unflatten(2, (rows, -1)) / self._totals
        return means.unflatten(1, (2, -1)).permute(3, 2, 1, 0, 4).flatten(2)


class PoolingLayer(nn.Module):
    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(2 * config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)
        self.feedforward = FeedForward(config)

    def forward(self, x: Tensor, surroundings: Surroundings) -> Tensor:
        """`x` is (B, T, d)."""
        sides = surroundings.averages(functional.gelu(self.value(x)))
        return self.feedforward(self.norm(x + self.dropout(self.output(sides))))
