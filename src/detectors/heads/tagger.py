"""A head that marks machine-written intervals by tagging tokens with a CRF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from detectors.batch import Features, Reading, Window
from detectors.detr.config import ContextConfig
from detectors.detr.context import Context
from detectors.heads.base import HeadConfig, register
from detectors.heads.spans import SpanHead, candidates_at, tags_of, true_ranges
from detectors.tagging.crf import Chain, Crf
from detectors.tagging.proposals import propose


@dataclass
class TaggerConfig(ContextConfig, HeadConfig):
    num_queries: int = 45
    """Candidates a window."""


@register("tagger")
class Tagger(SpanHead):
    Config = TaggerConfig
    config: TaggerConfig

    def __init__(self, name: str, config: TaggerConfig, width: int) -> None:
        super().__init__(name, config, width)
        self.context = Context(config, width)
        self.crf = Crf(config.width)

    def target(self, window: Window, rng: np.random.Generator) -> np.ndarray | None:
        return true_ranges(window)

    def forward(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """Token ranges (B, Q, 2), their scores (B, Q), and each window's evidence (B)."""
        posterior = self._chain(features).posterior()
        ranges, scores = propose(posterior, self.config.num_queries)
        return ranges, scores.clamp(max=1), posterior.evidence

    def loss(self, features: Features, targets: list[np.ndarray]) -> Tensor:
        return self._chain(features).loss(tags_of(targets, features.mask)).sum()

    def decode(self, output: tuple[Tensor, Tensor, Tensor], windows: Sequence[Window]) -> list[Reading]:
        ranges, scores, evidence = (part.cpu().numpy() for part in output)
        return [
            Reading(float(evidence[row]), candidates=candidates_at(window, ranges[row], scores[row]))
            for row, window in enumerate(windows)
        ]

    def _chain(self, features: Features) -> Chain:
        memory, _ = self.context.encode(features.states, features.mask)
        return self.crf(memory, features.mask)
