"""An encoder layer in which each token sees averages of the tokens to its left and to its right.

A change of author shows as a difference between the two sides, which attention would first have to learn to look for.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from detectors.detr.config import ContextConfig
from detectors.detr.layers import FeedForward
from detectors.kernels import linear

_SHORTEST, _LONGEST = 2.5, 160.0  # tokens, over which a neighbour's weight falls to 1/e
LONGEST_WINDOW = 4096  # the weights grow with its square, to 1 GB here
_FAINTEST = -40.0  # smaller weights would be subnormal numbers, which are slow


class Surroundings:
    """A batch's averaging weights, for several reaches."""

    def __init__(self, mask: Tensor, reaches: int) -> None:
        self.mask = mask
        position = torch.arange(mask.shape[1], device=mask.device)
        rates = torch.linspace(-math.log(_SHORTEST), -math.log(_LONGEST), reaches, device=mask.device).exp()
        distance = (position[:, None] - position).float()
        leftward = (-rates[:, None, None] * distance).clamp(_FAINTEST, 0.0).exp() * (distance >= 0)
        self._weights = torch.cat([leftward, leftward.transpose(1, 2)], dim=1)
        self._shares = 1 / (self._weights @ mask.t().float() + 0.5)[..., None]

    def averages(self, values: Tensor) -> Tensor:
        """(B, T, d) to (B, T, 2d). Each reach has its own share of the channels."""
        rows, tokens = self.mask.shape
        parts = (values * self.mask[..., None]).transpose(0, 1).chunk(len(self._weights), dim=2)
        means = []
        for part, weights, shares in zip(parts, self._weights, self._shares, strict=True):
            sums = linear(weights, part.flatten(1).t()).unflatten(1, (rows, part.shape[2]))
            means.append((sums * shares).unflatten(0, (2, tokens)).unbind(0))
        return torch.cat([mean.transpose(0, 1) for side in zip(*means, strict=True) for mean in side], dim=2)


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
