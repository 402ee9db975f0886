"""A head that marks machine-written intervals by tagging tokens with a CRF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from detectors.batch import Features, Reading, Window
from detectors.crf.model import Crf, CrfConfig
from detectors.crf.proposals import propose
from detectors.detr.config import ContextConfig
from detectors.detr.context import Context
from detectors.heads.base import HeadConfig, register
from detectors.heads.spans import SpanHead, head_autocast, reading_at, tags_of, true_ranges


@dataclass
class TaggerConfig(CrfConfig, ContextConfig, HeadConfig):
    num_queries: int = 45
    """Candidates a window."""


@register("tagger")
class Tagger(SpanHead):
    Config = TaggerConfig
    config: TaggerConfig

    def __init__(self, name: str, config: TaggerConfig, width: int) -> None:
        super().__init__(name, config, width)
        self.context = Context(config, width)
        self.crf = Crf(config, config.width)

    def target(self, window: Window, rng: np.random.Generator) -> np.ndarray | None:
        return true_ranges(window)

    def forward(self, features: Features) -> tuple[Tensor, ...]:
        """Token ranges (B, Q, 2), their scores (B, Q), each window's evidence (B) and each token's chance (B, T)."""
        memory, _ = self.context.encode(features.states, features.mask)
        posterior = self.crf(memory, features.mask).posterior()
        ranges, scores = propose(posterior, self.config.num_queries)
        return ranges, scores.clamp(max=1), posterior.evidence, posterior.machine

    def loss(self, features: Features, targets: list[np.ndarray]) -> Tensor:
        with head_autocast(features) as states:
            chain = self.crf(self.context.encode(states, features.mask)[0], features.mask)
        return chain.loss(tags_of(targets, features.mask)).sum()

    def decode(self, output: tuple[Tensor, ...], windows: Sequence[Window]) -> list[Reading]:
        rows = zip(windows, *(part.cpu().numpy() for part in output), strict=True)
        return [reading_at(*row) for row in rows]
