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
from detectors.heads.spans import SpanHead, candidates_at, distinct, tags_of, true_ranges
from detectors.predictions import Candidate
from detectors.settings import require_choice
from detectors.tagging.crf import Chain, Crf, Posterior
from detectors.tagging.proposals import point_at_seams, propose


@dataclass
class IntervalConfig(DetrConfig, HeadConfig):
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
        require_choice(f"heads.{name}.coordinates", config.coordinates, ["tokens", "characters"])
        if config.tagger_weight and config.coordinates != "tokens":
            raise InputError(f"heads.{name}.coordinates={config.coordinates} needs heads.{name}.tagger_weight=0.")
        self.detr = Detr(config, width, learn_anchors=not config.tagger_weight)
        self.crf = Crf(config.width) if config.tagger_weight else None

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

    def forward(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The last layer's ends (B, Q, 2) in [0, 1] and scores (B, Q), and each window's evidence (B)."""
        output, _, posterior = self._run(features, None)
        ends, odds = to_ends(output.intervals[-1]).clamp(0, 1), output.logits[-1, ..., 0] - output.logits[-1, ..., 1]
        if posterior is None:
            return ends, odds.sigmoid(), odds.amax(1)
        lengths = features.mask.sum(1)[:, None, None]
        return point_at_seams(ends * lengths, posterior) / lengths, odds.sigmoid(), posterior.evidence

    def loss(self, features: Features, targets: list[Target]) -> Tensor:
        batch = Targets.collate(targets, self.config, features.mask.device)
        output, chain, _ = self._run(features, batch)
        loss = detr_loss(output, batch, self.config)
        if chain is None:
            return loss
        lengths = features.mask.sum(1).tolist()
        ranges = [np.rint(target.ends * length).astype(int) for target, length in zip(targets, lengths, strict=True)]
        return loss + self.config.tagger_weight * chain.loss(tags_of(ranges, features.mask)).sum()

    def decode(self, output: tuple[Tensor, Tensor, Tensor], windows: Sequence[Window]) -> list[Reading]:
        ends, scores, evidence = (part.cpu().numpy() for part in output)
        return [
            Reading(float(evidence[row]), candidates=self._candidates(window, ends[row].astype(float), scores[row]))
            for row, window in enumerate(windows)
        ]

    def _run(self, features: Features, targets: Targets | None) -> tuple[DetrOutput, Chain | None, Posterior | None]:
        mask = features.mask
        memory, positions = self.detr.encode(features.states, mask)
        if self.crf is None:
            return self.detr.decode(memory, positions, mask, targets), None, None
        chain = self.crf(memory, mask)
        with torch.no_grad():
            posterior = chain.posterior()
            ranges, priors = propose(posterior, self.config.num_queries)
        proposals = Proposals(from_ends(ranges / mask.sum(1)[:, None, None]), priors)
        return self.detr.decode(memory, positions, mask, targets, proposals), chain, posterior

    def _candidates(self, window: Window, ends: np.ndarray, scores: np.ndarray) -> list[Candidate]:
        if self.config.coordinates == "tokens":
            return candidates_at(window, ends * len(window), scores)
        low, high = window.extent
        return distinct(np.rint(low + ends * (high - low)).astype(np.int64), scores)
