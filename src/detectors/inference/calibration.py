"""Turning a model's evidence into a probability, and choosing when it is enough for a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import betaincinv, expit

from detectors.settings import require_range

_MARGIN = 1e-3  # keeps rounding from lifting the human text at the threshold over it
_TAIL_SHARE = 0.1
# A passage is a run of windows of one of these lengths. Each may use this share of the false-positive rate.
_RUN_SHARES = {1: 0.5, 2: 0.1, 3: 0.1, 4: 0.1, 8: 0.1}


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
class Tail:
    """Among n human windows, the mean of `run` neighbours rarely exceeds `start + scale * ln(n)`."""

    run: int = 1
    start: float = 0.0
    scale: float = 1.0

    def means(self, windows: np.ndarray) -> np.ndarray:
        """Of each run, by its first window."""
        return sliding_window_view(windows, self.run).mean(1) if len(windows) >= self.run else np.empty(0)

    def chance(self, windows: int) -> float:
        return self.start + self.scale * math.log(windows)

    def fitted(self, human: Sequence[np.ndarray], rate: float) -> Self | None:
        """An exponential tail over the highest tenth of these texts' runs, if there are enough."""
        means = np.concatenate([[], *map(self.means, human)])
        if len(means) < 2 * self.run / _TAIL_SHARE:
            return None
        start = float(np.quantile(means, 1 - _TAIL_SHARE))
        scale = float((means[means >= start] - start).mean())
        return replace(self, start=start + scale * math.log(_TAIL_SHARE / rate), scale=scale)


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
    """The `Tail` of single windows."""
    run_tails: list[Tail] = field(default_factory=list)
    """Those of longer runs, which tell a passage even where single windows of both kinds reach the model's ceiling."""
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

    @property
    def tails(self) -> list[Tail]:
        return [Tail(1, self.tail_start, self.tail_scale), *self.run_tails]

    def discount(self, tail: Tail, windows: int) -> float:
        """How much of the strongest run's evidence is owed to there being many windows."""
        return max(tail.chance(windows) - self.overall.evidence, 0.0)

    def passages(self, windows: np.ndarray) -> np.ndarray:
        """For each window, the discounted evidence of the strongest run that it is part of."""
        strongest = np.full(len(windows), -np.inf)
        for tail in self.tails:
            means = tail.means(windows) - self.discount(tail, len(windows))
            for place in range(tail.run if len(means) else 0):
                covered = strongest[place : place + len(means)]
                np.maximum(covered, means, out=covered)
        return strongest

    def evidence(self, windows: np.ndarray) -> float:
        """A text's evidence: that of its strongest passage, or of the whole if that is more."""
        return float(windows[0] if len(windows) == 1 else max(self.passages(windows).max(), windows.mean()))

    def with_tails(self, human: Sequence[np.ndarray], never_lower: bool = False) -> Self:
        """Refit each tail that these texts' windows suffice for."""
        tails = {tail.run: tail for tail in self.tails}
        for run, share in _RUN_SHARES.items():
            if new := Tail(run).fitted(human, share * self.config.false_positive_rate):
                old = tails.get(run, new) if never_lower else new
                tails[run] = Tail(run, max(old.start, new.start), max(old.scale, new.scale))
        single, *longer = tails.values()
        return replace(self, tail_start=single.start, tail_scale=single.scale, run_tails=longer)

    def fit_threshold(self, human: Sequence[np.ndarray], floor: float) -> Threshold:
        """`human` has each text's windows. A run within chance cannot flag its text at any threshold."""

        def decisive(text: np.ndarray) -> float:
            peaks = ((tail.means(text).max(), tail) for tail in self.tails if tail.run < len(text))
            return max([text.mean(), *(peak for peak, tail in peaks if peak > tail.chance(len(text)))])

        return Threshold.fit(np.array([*map(decisive, human)]), self.config, floor)
