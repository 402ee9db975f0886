"""GigaCheck's head as published: a DN-DAB-DETR whose anchors are learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from detectors.batch import Features, Reading, Window
from detectors.detr.config import DetrConfig
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Target, Targets
from detectors.detr.model import Detr
from detectors.heads.base import HeadConfig
from detectors.heads.spans import SpanHead, candidates_at, distinct, head_autocast, true_ranges


@dataclass
class PublishedConfig(DetrConfig, HeadConfig):
    coordinates: str = "tokens"
    """What an interval is a fraction of: the window's `tokens`, or its `characters`, as published."""


class PublishedIntervals(SpanHead):
    config: PublishedConfig

    def __init__(self, name: str, config: PublishedConfig, width: int) -> None:
        super().__init__(name, config, width)
        self.detr = Detr(config, width)

    def target(self, window: Window, rng: np.random.Generator) -> Target | None:
        if (ranges := true_ranges(window)) is None:
            return None
        if self.config.coordinates == "tokens":
            ends = ranges / len(window)
        else:
            (low, high), spans = window.extent, np.array(window.spans).reshape(-1, 2)
            ends = (spans[spans[:, 1] - spans[:, 0] >= 2] - low) / max(high - low, 1)
        return Target.draw(ends, self.config.denoising_groups, rng)

    def count(self, target: Target) -> float:
        return len(target.ends)

    def forward(self, features: Features) -> tuple[Tensor, ...]:
        """Ends (B, Q, 2) in [0, 1], their scores (B, Q), and each window's evidence (B)."""
        ends, logits = self.detr(features.states, features.mask).final()
        return ends, logits.sigmoid(), logits.amax(1)

    def loss(self, features: Features, targets: list[Target]) -> Tensor:
        batch = Targets.collate(targets, self.config, features.mask.device)
        with head_autocast(features) as states:
            output = self.detr(states, features.mask, batch)
        return detr_loss(output, batch, self.config)

    def decode(self, output: tuple[Tensor, ...], windows: Sequence[Window]) -> list[Reading]:
        return [self._reading(*row) for row in zip(windows, *(part.cpu().numpy() for part in output), strict=True)]

    def _reading(self, window: Window, ends: np.ndarray, scores: np.ndarray, evidence: float) -> Reading:
        if self.config.coordinates == "tokens":
            return Reading(float(evidence), candidates=candidates_at(window, ends.astype(float) * len(window), scores))
        low, high = window.extent
        spans = np.rint(low + ends.astype(float) * (high - low)).astype(np.int64)
        return Reading(float(evidence), candidates=distinct(spans, scores))
