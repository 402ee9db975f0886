"""Training targets, and the noisy copies of them that denoising queries start from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from detectors.detr.config import DetrConfig
from detectors.detr.geometry import from_ends, to_ends


@dataclass(frozen=True)
class Target:
    """One sequence's true intervals as ends (N, 2), and uniform noise on (-1, 1) for each group, (G, N, 2)."""

    ends: np.ndarray
    noise: np.ndarray

    @classmethod
    def draw(cls, ends: np.ndarray, groups: int, rng: np.random.Generator) -> "Target":
        return cls(ends, rng.uniform(-1, 1, (groups, *ends.shape)))


@dataclass(frozen=True)
class Targets:
    """A batch's targets, padded to its largest N."""

    intervals: Tensor
    """(B, N, 2)"""
    present: Tensor
    """(B, N)"""
    noisy: Tensor
    """(B, G, N, 2)"""
    counts: list[int]

    @classmethod
    def collate(cls, targets: Sequence[Target], config: DetrConfig, device: torch.device) -> "Targets":
        counts = [len(target.ends) for target in targets]
        ends = np.zeros((len(targets), max(counts), 2), dtype=np.float32)
        noise = np.zeros((len(targets), config.denoising_groups, max(counts), 2), dtype=np.float32)
        for row, (target, count) in enumerate(zip(targets, counts, strict=True)):
            ends[row, :count], noise[row, :, :count] = target.ends, target.noise
        intervals = from_ends(torch.from_numpy(ends))
        reach = torch.log1p(intervals[:, None, :, 1:]) + 0.05
        shift = torch.from_numpy(noise) * reach * torch.tensor([config.centre_noise / 2, config.width_noise])
        noisy = from_ends(to_ends((intervals[:, None] + shift).clamp(0, 1)).clamp(0, 1))
        present = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        return cls(intervals.to(device), present.to(device), noisy.to(device), counts)

    def visibility(self, queries: int) -> Tensor:
        """Who attends to whom, (B, Q + G·N, Q + G·N), with the matching queries first.

        All see the matching queries. A group also sees its own real members, and nobody sees padding.
        """
        groups, slots = self.noisy.shape[1:3]
        group = torch.arange(groups, device=self.present.device).repeat_interleave(slots)
        group = torch.cat([group.new_full((queries,), -1), group])
        real = torch.cat([self.present.new_ones(len(self.present), queries), self.present.repeat(1, groups)], dim=1)
        return ((group[None] == -1) | (group[None] == group[:, None])) & real[:, None]
