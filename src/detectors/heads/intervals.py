"""A head that marks machine-written intervals with a DN-DAB-DETR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from detectors.batch import Features, Reading, Window
from detectors.detr.config import DetrConfig
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Target, Targets
from detectors.detr.geometry import to_ends
from detectors.detr.model import Detr, DetrOutput
from detectors.errors import InputError
from detectors.heads.base import Head, HeadConfig, Splits, register
from detectors.metrics.spans import interval_metrics
from detectors.predictions import Candidate, Prediction
from detectors.records import Record
from detectors.settings import require_choice, require_range

_SNAP_TOKENS = 8  # further than this from a space, the script has none


@dataclass
class IntervalConfig(DetrConfig, HeadConfig):
    coordinates: str = "tokens"
    """What an interval is a fraction of: the window's `tokens`, or its `characters`, as published."""
    presence_weight: float = 1.0
    """Of a loss on whether a window holds machine writing. At 0 the best interval's score answers that."""


@register("intervals")
class Intervals(Head):
    Config = IntervalConfig
    config: IntervalConfig
    monitor = "map50_95"

    def __init__(self, name: str, config: IntervalConfig, width: int) -> None:
        super().__init__(name, config, width)
        _check(name, config)
        self.detr = Detr(config, width)
        self.presence = nn.Linear(config.width, 1) if config.presence_weight else None

    @classmethod
    def fit_config(cls, name: str, config: IntervalConfig, splits: Splits) -> IntervalConfig:
        for split in ("train", "valid"):
            if not any(record.spans for record in splits[split]):
                raise InputError(
                    f"No row of {split} has a machine-written interval for head '{name}' in 'ai_char_intervals'. "
                    "Add that column, or use task=classify for texts that have only a label."
                )
        return config

    def is_machine(self, record: Record) -> bool | None:
        return None if record.spans is None else bool(record.spans)

    def target(self, window: Window, rng: np.random.Generator) -> Target | None:
        if (spans := window.spans) is None:
            return None
        characters = np.array(spans, dtype=np.int64).reshape(-1, 2)
        if self.config.coordinates == "tokens":
            ranges = window.to_tokens(characters)
            ends = ranges[ranges[:, 1] > ranges[:, 0]] / len(window)
        else:
            low, high = window.extent
            ends = (characters[characters[:, 1] - characters[:, 0] >= 2] - low) / max(high - low, 1)
        return Target.draw(ends, self.config.denoising_groups, rng)

    def count(self, target: Target) -> float:
        return len(target.ends)

    def forward(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The last layer's ends (B, Q, 2) and scores (B, Q), and each window's evidence (B)."""
        output = self.detr(features.states, features.mask)
        scores = output.logits[-1].softmax(-1)[..., 0]
        return to_ends(output.intervals[-1]).clamp(0, 1), scores, self._evidence(output, features.mask)

    def loss(self, features: Features, targets: list[Target]) -> Tensor:
        batch = Targets.collate(targets, self.config, features.mask.device)
        output = self.detr(features.states, features.mask, batch)
        loss = detr_loss(output, batch, self.config)
        if self.presence is None:
            return loss
        evidence, present = self._evidence(output, features.mask), batch.present.any(1).float()
        entropy = functional.binary_cross_entropy_with_logits(evidence, present, reduction="sum")
        return loss + self.config.presence_weight * entropy

    def decode(self, output: tuple[Tensor, Tensor, Tensor], windows: Sequence[Window]) -> list[Reading]:
        ends, scores, evidence = (part.cpu().numpy() for part in output)
        return [
            Reading(float(evidence[row]), candidates=self._candidates(window, ends[row], scores[row]))
            for row, window in enumerate(windows)
        ]

    def measure(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> dict[str, Any]:
        return interval_metrics(records, predictions)

    def _evidence(self, output: DetrOutput, mask: Tensor) -> Tensor:
        if self.presence is None:
            return (output.logits[-1, ..., 0] - output.logits[-1, ..., 1]).amax(1)
        # A soft maximum over tokens, so that a short passage is not averaged away.
        odds = self.presence(output.memory)[..., 0].masked_fill(~mask, -torch.inf)
        return odds.logsumexp(1) - mask.sum(1).log()

    def _candidates(self, window: Window, ends: np.ndarray, scores: np.ndarray) -> list[Candidate]:
        if self.config.coordinates == "tokens":
            ranges = _snap(ends * len(window), window.word_edges())
            solid = ranges[:, 1] > ranges[:, 0]
            spans, scores = window.to_characters(ranges[solid]), scores[solid]
        else:
            low, high = window.extent
            spans = np.rint(low + ends.astype(np.float64) * (high - low)).astype(np.int64)
        ranked = sorted(zip(scores.tolist(), map(tuple, spans.tolist()), strict=True))
        best = {span: score for score, span in ranked if span[1] > span[0]}
        return [(start, end, score) for (start, end), score in best.items()]


def _snap(positions: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Fractional token positions, each moved to the nearest edge of a word."""
    nearest = edges[np.searchsorted((edges[1:] + edges[:-1]) / 2, positions)]
    return np.where(np.abs(nearest - positions) <= _SNAP_TOKENS, nearest, np.rint(positions)).astype(np.int64)


def _check(name: str, config: IntervalConfig) -> None:
    require_choice(f"heads.{name}.coordinates", config.coordinates, ["tokens", "characters"])
    for key, value in vars(config).items():
        if key in ("width", "attention_heads", "feedforward", "decoder_layers", "num_queries", "temperature"):
            require_range(f"heads.{name}.{key}", value, 1)
        elif not isinstance(value, str):
            require_range(f"heads.{name}.{key}", value, 0, 1 if key.endswith("dropout") else np.inf)
    if config.width % 4 or config.width % config.attention_heads:
        raise InputError(
            f"heads.{name}.width={config.width} must divide by 4 and by attention_heads={config.attention_heads}."
        )
