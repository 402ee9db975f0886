"""The default interval head, a hybrid: a CRF finds the intervals, and a DN-DAB-DETR adjusts and rescores them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from detectors.batch import Features, Reading, Window
from detectors.crf.model import Crf, CrfConfig, Posterior
from detectors.crf.proposals import propose, snap_to_boundaries
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Target, Targets
from detectors.detr.geometry import from_ends
from detectors.detr.model import Detr, Proposals
from detectors.errors import InputError
from detectors.heads.base import Head, register
from detectors.heads.published_intervals import PublishedConfig, PublishedIntervals
from detectors.heads.spans import SpanHead, head_autocast, reading_at, tags_of, true_ranges
from detectors.settings import require_choice

_TRAINED_QUERIES = 20  # later proposals are long shots: they lengthen the ranking, and have next to nothing to teach


@dataclass
class IntervalConfig(CrfConfig, PublishedConfig):
    tagger_weight: float = 0.0
    """Of the loss of the CRF. At 0 there is none, and the head is `PublishedIntervals`."""


@register("intervals")
class Intervals(SpanHead):
    Config = IntervalConfig
    config: IntervalConfig

    def __init__(self, name: str, config: IntervalConfig, width: int) -> None:
        super().__init__(name, config, width)
        self.detr = Detr(config, width, learn_anchors=False)
        self.crf = Crf(config, config.width)

    @classmethod
    def build(cls, name: str, config: IntervalConfig, width: int) -> Head:
        """Configs and exports give both heads the kind `intervals`."""
        return (cls if config.tagger_weight else PublishedIntervals)(name, config, width)

    @classmethod
    def check_config(cls, name: str, config: IntervalConfig) -> None:
        super().check_config(name, config)
        require_choice(f"heads.{name}.coordinates", config.coordinates, ["tokens", "characters"])
        if config.tagger_weight and config.coordinates != "tokens":
            raise InputError(f"heads.{name}.coordinates={config.coordinates} needs heads.{name}.tagger_weight=0.")

    def target(self, window: Window, rng: np.random.Generator) -> Target | None:
        ranges = true_ranges(window)
        return None if ranges is None else Target.draw(ranges / len(window), self.config.denoising_groups, rng)

    def forward(self, features: Features) -> tuple[Tensor, ...]:
        """Ends (B, Q, 2) in [0, 1], scores (B, Q), each window's evidence (B) and each token's probability (B, T)."""
        mask, lengths = features.mask, features.mask.sum(1)[:, None, None]
        memory, positions = self.detr.encode(features.states, mask)
        posterior = self.crf(memory, mask).posterior()
        proposals = _proposals(posterior, mask, self.config.num_queries)
        ends, logits = self.detr.decode(memory, positions, mask, None, proposals).final()
        ends = snap_to_boundaries(ends * lengths, posterior) / lengths
        return ends, logits.sigmoid(), posterior.evidence, posterior.machine

    def loss(self, features: Features, targets: list[Target]) -> Tensor:
        mask, config = features.mask, self.config
        batch = Targets.collate(targets, config, mask.device)
        ranges = [np.rint(one.ends * size).astype(int) for one, size in zip(targets, mask.sum(1).tolist(), strict=True)]
        with head_autocast(features) as states:
            memory, positions = self.detr.encode(states, mask)
            chain = self.crf(memory, mask)
        # The loss comes before the posterior, which would keep the parts that they share without their gradients.
        crf_loss = chain.loss(tags_of(ranges, mask)).sum()
        proposals = _proposals(chain.posterior(), mask, min(_TRAINED_QUERIES, config.num_queries))
        with head_autocast(features):
            # The CRF alone shapes the memory: the decoder's gradient added nothing to it but time.
            output = self.detr.decode(memory.detach(), positions, mask, batch, proposals)
        return config.tagger_weight * crf_loss + detr_loss(output, batch, config)

    def decode(self, output: tuple[Tensor, ...], windows: Sequence[Window]) -> list[Reading]:
        rows = zip(windows, *(part.cpu().numpy() for part in output), strict=True)
        return [reading_at(window, ends.astype(float) * len(window), *rest) for window, ends, *rest in rows]


def _proposals(posterior: Posterior, mask: Tensor, count: int) -> Proposals:
    with torch.autocast("cpu", enabled=False):
        ranges, priors = propose(posterior, count)
    return Proposals(from_ends(ranges / mask.sum(1)[:, None, None]), priors)
