"""A head that marks machine-written intervals with a DN-DAB-DETR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from detectors.batch import Features, Reading, Window
from detectors.detr.config import DetrConfig
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Target, Targets
from detectors.detr.geometry import from_ends, to_ends
from detectors.detr.model import Detr, DetrOutput, Proposals
from detectors.errors import InputError
from detectors.heads.base import HeadConfig, register
from detectors.heads.spans import SpanHead, distinct, multiplying, reading_at, tags_of, true_ranges
from detectors.settings import require_choice
from detectors.tagging.crf import Crf, CrfConfig, Posterior
from detectors.tagging.proposals import point_at_seams, propose

_TRAINED_QUERIES = 20


@dataclass
class IntervalConfig(CrfConfig, DetrConfig, HeadConfig):
    coordinates: str = "tokens"
    """What an interval is a fraction of: the window's `tokens`, or its `characters`, as published."""
    tagger_weight: float = 0.0
    """Of the loss of a CRF that proposes the anchors. At 0 there is none, and anchors are learned, as published."""


@register("intervals")
class Intervals(SpanHead):
    Config = IntervalConfig
    config: IntervalConfig

    def __init__(self, name: str, config: IntervalConfig, width: int) -> None:
        super().__init__(name, config, width)
        self.detr = Detr(config, width, learn_anchors=not config.tagger_weight)
        self.crf = Crf(config, config.width) if config.tagger_weight else None

    @classmethod
    def check_config(cls, name: str, config: IntervalConfig) -> None:
        super().check_config(name, config)
        require_choice(f"heads.{name}.coordinates", config.coordinates, ["tokens", "characters"])
        if config.tagger_weight and config.coordinates != "tokens":
            raise InputError(f"heads.{name}.coordinates={config.coordinates} needs heads.{name}.tagger_weight=0.")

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
        """The published decoder counts intervals. The tagger learns from a human window too."""
        return 1.0 if self.crf else len(target.ends)

    def forward(self, features: Features) -> tuple[Tensor, ...]:
        """The last layer's ends (B, Q, 2) in [0, 1] and scores (B, Q), and each window's evidence (B).

        A tagger adds each token's chance of being machine-written, (B, T).
        """
        mask = features.mask
        memory, positions = self.detr.encode(features.states, mask)
        posterior = self.crf(memory, mask).posterior() if self.crf else None
        output = self._decoded(memory, positions, mask, None, posterior)
        ends, odds = to_ends(output.intervals[-1]).clamp(0, 1), output.logits[-1, ..., 0] - output.logits[-1, ..., 1]
        if posterior is None:
            return ends, odds.sigmoid(), odds.amax(1)
        lengths = mask.sum(1)[:, None, None]
        return (
            point_at_seams(ends * lengths, posterior) / lengths,
            odds.sigmoid(),
            posterior.evidence,
            posterior.machine,
        )

    def loss(self, features: Features, targets: list[Target]) -> Tensor:
        mask = features.mask
        batch = Targets.collate(targets, self.config, mask.device)
        with multiplying(features) as states:
            memory, positions = self.detr.encode(states, mask)
            chain = self.crf(memory, mask) if self.crf else None
        # The loss comes before the posterior, which would keep the parts that they share without their gradients.
        tagging = chain.loss(tags_of(_token_ranges(targets, mask), mask)).sum() if chain else 0.0
        posterior = chain.posterior() if chain else None
        with multiplying(features):
            output = self._decoded(memory, positions, mask, batch, posterior)
        return self.config.tagger_weight * tagging + detr_loss(output, batch, self.config)

    def decode(self, output: tuple[Tensor, ...], windows: Sequence[Window]) -> list[Reading]:
        return [self._reading(*row) for row in zip(windows, *(part.cpu().numpy() for part in output), strict=True)]

    def _reading(
        self, window: Window, ends: np.ndarray, scores: np.ndarray, evidence: float, machine: np.ndarray | None = None
    ) -> Reading:
        if self.config.coordinates == "tokens":
            return reading_at(window, ends.astype(float) * len(window), scores, evidence, machine)
        low, high = window.extent
        spans = np.rint(low + ends.astype(float) * (high - low)).astype(np.int64)
        return Reading(float(evidence), candidates=distinct(spans, scores))

    def _decoded(
        self, memory: Tensor, positions: Tensor, mask: Tensor, targets: Targets | None, posterior: Posterior | None
    ) -> DetrOutput:
        if posterior is None:
            return self.detr.decode(memory, positions, mask, targets)
        # The later proposals are long shots: they lengthen the ranking, and have next to nothing to teach.
        count = self.config.num_queries if targets is None else _TRAINED_QUERIES
        with torch.autocast("cpu", enabled=False):
            ranges, priors = propose(posterior, min(count, self.config.num_queries))
        proposals = Proposals(from_ends(ranges / mask.sum(1)[:, None, None]), priors)
        # The tagger alone shapes the memory: the decoder's gradient added nothing to it but time.
        return self.detr.decode(memory.detach(), positions, mask, targets, proposals)


def _token_ranges(targets: Sequence[Target], mask: Tensor) -> list[np.ndarray]:
    lengths = mask.sum(1).tolist()
    return [np.rint(target.ends * length).astype(int) for target, length in zip(targets, lengths, strict=True)]
