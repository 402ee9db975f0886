"""Turning a model's evidence into a probability, and choosing when it is enough for a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betaincinv, expit

from detectors.settings import require_range

_MARGIN = 1e-3  # keeps rounding from lifting the human text at the threshold over it
_TAIL_SHARE = 0.1


@dataclass
class VerdictConfig:
    false_positive_rate: float = 0.01
    confidence: float = 0.95
    min_words: int = 10
    """A shorter text is labelled `uncertain`."""

    def __post_init__(self) -> None:
        require_range("verdict.false_positive_rate", self.false_positive_rate, 1e-6, 0.5)
        require_range("verdict.confidence", self.confidence, 0.5, 0.9999)
        require_range("verdict.min_words", self.min_words, 1, 100)


@dataclass
class Threshold:
    evidence: float = 0.0
    human_texts: int = 0
    false_positive_bound: float = 1.0
    """What `human_texts` support. With too few of them it is above the rate that was asked for."""

    @classmethod
    def fit(cls, human: np.ndarray, config: VerdictConfig, floor: float) -> Self:
        """The lowest threshold, not below `floor`, whose Clopper-Pearson bound is within the rate."""
        if not len(human):
            return cls(floor)
        flagged = np.arange(len(human))
        bounds = betaincinv(flagged + 1, len(human) - flagged, config.confidence)
        allowed = max(int((bounds <= config.false_positive_rate).sum()) - 1, 0)
        evidence = float(np.sort(human)[::-1][allowed]) + _MARGIN
        return cls(max(evidence, floor), len(human), float(bounds[allowed]))


@dataclass
class Calibration:
    """`score = sigmoid(slope * evidence + intercept)`. The defaults pass a model's own odds through."""

    config: VerdictConfig = field(default_factory=VerdictConfig)
    slope: float = 1.0
    intercept: float = 0.0
    overall: Threshold = field(default_factory=Threshold)
    group_column: str | None = None
    groups: dict[str, Threshold] = field(default_factory=dict)
    tail_start: float = 0.0
    tail_scale: float = 1.0
    """The strongest of n human windows rarely exceeds `tail_start + tail_scale * ln(n)`."""
    interval_threshold: float = 0.5
    marks_likely: bool = False
    """Whether a flagged text's likely stretches are marked beside its candidates."""

    @property
    def threshold(self) -> float:
        """The score above which a text is flagged."""
        return self.probability(self.overall.evidence)

    @property
    def false_positive_bound(self) -> float:
        return self.overall.false_positive_bound

    @property
    def even_odds(self) -> float:
        """The evidence at a score of 0.5. Nobody is accused on less."""
        return -self.intercept / self.slope

    def probability(self, evidence: float) -> float:
        return float(expit(self.slope * evidence + self.intercept))

    def limit(self, group: object = None) -> float:
        """The evidence above which a text is flagged. A text of no known group gets the strictest."""
        strictest = max(threshold.evidence for threshold in (self.overall, *self.groups.values()))
        return self.groups[str(group)].evidence if group is not None and str(group) in self.groups else strictest

    def discount(self, windows: int) -> float:
        """How much of the strongest window's evidence is owed to there being many windows."""
        return max(self._chance(windows) - self.overall.evidence, 0.0) if windows > 1 else 0.0

    def evidence(self, windows: np.ndarray) -> float:
        """A text's evidence: that of its strongest passage, or of the whole if that is more."""
        return float(max(windows.max() - self.discount(len(windows)), windows.mean()))

    def with_tail(self, human_windows: np.ndarray) -> Self:
        """Fit an exponential tail to the highest tenth of human windows."""
        if len(human_windows) < 2 / _TAIL_SHARE:
            return self
        start = float(np.quantile(human_windows, 1 - _TAIL_SHARE))
        scale = float((human_windows[human_windows >= start] - start).mean())
        # The strongest passage gets half of the rate; the other half is slack for the fit's own error.
        reach = math.log(_TAIL_SHARE / (self.config.false_positive_rate / 2))
        return replace(self, tail_start=start + scale * reach, tail_scale=scale)

    def fit_threshold(self, human: Sequence[np.ndarray], floor: float) -> Threshold:
        """`human` has each text's windows. A window within chance cannot flag its text at any threshold."""
        decisive = [text.max() if text.max() > self._chance(len(text)) else text.mean() for text in human]
        return Threshold.fit(np.array(decisive), self.config, floor)

    def _chance(self, windows: int) -> float:
        return self.tail_start + self.tail_scale * math.log(windows)
