"""Turning a model's evidence into a probability, and choosing when it is enough for a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betaincinv, expit

from detectors.inference.chance import Bell, Stretches, Tail
from detectors.settings import require_range

_MARGIN = 1e-3  # keeps rounding from lifting the human text at the threshold over it
# A passage is a run of windows of one of these lengths. Each may use this share of the false-positive rate.
_RUN_SHARES = {1: 0.5, 2: 0.1, 3: 0.1, 4: 0.1, 8: 0.1}
_WORDING_SHARE = 0.5  # of the rate goes to wording, where it is weighed, and the runs share the rest
_ENOUGH_STRETCHES = 500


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

    def allowance(self, texts: int) -> tuple[int, float]:
        """How many of so many human texts may be flagged, and the bound on the rate that this gives."""
        flagged = np.arange(texts)
        bounds = betaincinv(flagged + 1, texts - flagged, self.confidence)
        allowed = max(int((bounds <= self.false_positive_rate).sum()) - 1, 0)
        return allowed, float(bounds[allowed])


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
        allowed, bound = config.allowance(len(human))
        evidence = float(np.sort(human)[::-1][allowed]) + _MARGIN
        return cls(max(evidence, floor), len(human), bound)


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
    wording: list[Bell] = field(default_factory=list)
    """A stretch must be beyond chance by all of them. With none, wording is not weighed."""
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

    def surplus(self, stretches: Stretches | None, among: int | None = None) -> np.ndarray:
        """How far each stretch's wording lies beyond even odds, and beyond chance in a text with so many.

        It counts only if the network, too, holds its window likelier machine-written than not.
        """
        if not self.wording or stretches is None:
            return np.empty(0)
        bar = max(0.0, *(bell.chance(among or len(stretches.odds)) for bell in self.wording)) + _MARGIN
        return np.where(stretches.support > self.even_odds, stretches.odds - bar, -np.inf)

    def worded(self, stretches: Stretches | None) -> np.ndarray:
        """Each stretch's evidence: none within chance, and beyond it the threshold's and its surplus."""
        surplus = self.surplus(stretches)
        return np.where(surplus > 0, self.overall.evidence + surplus / self.slope, -np.inf)

    def evidence(self, windows: np.ndarray, stretches: Stretches | None = None) -> float:
        """A text's evidence: that of its strongest passage or stretch, or of the whole if that is more."""
        if len(windows) == 1:
            return float(windows[0])
        return float(max(self.passages(windows).max(), self.worded(stretches).max(initial=windows.mean())))

    def with_wording(self, human: Sequence[Stretches | None], never_lower: bool = False) -> Self:
        """Refit the bells. Few stretches can show that the bar is too low, but cannot set or lower it."""
        read, rate = [text for text in human if text], _WORDING_SHARE * self.config.false_positive_rate
        enough = sum(len(text.odds) for text in read) >= _ENOUGH_STRETCHES
        bells = Bell.fits(read, rate) if enough or self.wording else []
        if never_lower or not enough or not bells:
            bells += [replace(bell, rate=min(bell.rate, rate)) for bell in self.wording]
        return replace(self, wording=bells)

    def sparing(self, human: Sequence[Stretches | None]) -> Self:
        """Raise the bar until wording takes no more than its share of the false positives that these texts allow."""
        if not self.wording or not human:
            return self
        peaks = sorted((self.surplus(stretches).max(initial=0.0) for stretches in human), reverse=True)
        if not (peak := float(peaks[int(_WORDING_SHARE * self.config.allowance(len(human))[0])])):
            return self
        bells = [*self.wording, Bell(spread=0.0)]  # the last stands for even odds
        return replace(self, wording=[replace(bell, centre=bell.centre + peak + _MARGIN) for bell in bells])

    def with_tails(self, human: Sequence[np.ndarray], never_lower: bool = False) -> Self:
        """Refit each tail that these texts' windows suffice for."""
        tails = {tail.run: tail for tail in self.tails}
        rate = self.config.false_positive_rate * (1 - _WORDING_SHARE if self.wording else 1)
        for run, share in _RUN_SHARES.items():
            if new := Tail(run).fitted(human, share * rate):
                old = tails.get(run, new) if never_lower else new
                tails[run] = Tail(run, max(old.start, new.start), max(old.scale, new.scale))
        single, *longer = tails.values()
        return replace(self, tail_start=single.start, tail_scale=single.scale, run_tails=longer)

    def fit_threshold(self, human: Sequence[tuple[np.ndarray, Stretches | None]], floor: float) -> Threshold:
        """`human` has each text's windows and stretches, which `sparing` has seen.

        A run within chance cannot flag its text at any threshold, and a stretch beyond it does at every one.
        """

        def decisive(text: np.ndarray, stretches: Stretches | None) -> float:
            if (self.surplus(stretches) > 0).any():
                return np.inf
            peaks = ((tail.means(text).max(), tail) for tail in self.tails if tail.run < len(text))
            return max([text.mean(), *(peak for peak, tail in peaks if peak > tail.chance(len(text)))])

        return Threshold.fit(np.array([decisive(*text) for text in human]), self.config, floor)
