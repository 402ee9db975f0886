"""95% intervals from resampling topics, since the texts of one topic are not independent."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit
from tqdm import tqdm

from detectors.metrics.ranking import Ranking
from detectors.metrics.spans import Shares
from detectors.metrics.undefined import plain, ratio

MIN_TOPICS = 10
"""With fewer topics behind a metric, resampling them says little, and no interval is given."""
MIN_HUMAN_TEXTS = 299
"""With fewer, there is over a 5% chance that the true threshold for 1% false positives lies above them all."""
_UPPER = 0.975
_WEIGHTS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Statistic:
    """One detector's metrics on the given rows of a test set."""

    def __init__(
        self,
        rows: np.ndarray,
        machine: np.ndarray,
        scores: np.ndarray,
        shares: Shares,
        matched_humans: np.ndarray | None = None,
    ) -> None:
        """`matched_humans` are further rows, which count in the ranking metrics and not in the shares."""
        self._rows = rows if matched_humans is None else np.concatenate([rows, matched_humans])
        self._machine, self._names, self._own = machine[self._rows], list(shares), len(rows)
        self._ranking = Ranking(self._machine, scores[self._rows])
        self._terms = np.array([term[rows] for pair in shares.values() for term in pair], dtype=float)
        self._terms = self._terms.reshape(2 * len(shares), len(rows))

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric for each row of `weights` [resamples, all rows of the test set]."""
        weights = weights.take(self._rows, axis=1)
        sums = self._terms @ weights[:, : self._own].T
        return self._ranking.measure(weights) | dict(zip(self._names, ratio(sums[::2], sums[1::2]), strict=True))

    def support(self, name: str, topics: np.ndarray) -> int:
        """The number of topics that a metric rests on: for a ranking, those of the rarer class."""
        own = topics[self._rows]
        if name in self._names:
            return len(np.unique(own[: self._own][self._terms[2 * self._names.index(name) + 1] > 0]))
        if name == "tpr_at_1_fpr" and np.sum(~self._machine) < MIN_HUMAN_TEXTS:
            return 0
        return min(len(np.unique(own[self._machine])), len(np.unique(own[~self._machine])))

    def outcomes(self, name: str) -> np.ndarray | None:
        """If the metric is a share of texts, 0 or 1 for each text that it counts."""
        if name not in self._names:
            return None
        part, whole = self._terms[2 * self._names.index(name) :][:2]
        return part[whole > 0] if whole.max() == 1 and np.all((part == 0) | (part == whole)) else None

    def trials(self, name: str) -> int:
        """For a share of texts, how many texts. Otherwise 0."""
        outcomes = self._machine[self._machine] if name == "tpr_at_1_fpr" else self.outcomes(name)
        return 0 if outcomes is None else len(outcomes)


class Bootstrap:
    """Every statistic sees the same resamples, which makes any difference between two of them paired."""

    def __init__(self, statistics: Mapping[Hashable, Statistic], topics: np.ndarray, resamples: int, seed: int) -> None:
        """`topics` numbers each row's topic from 0."""
        self._statistics, self._topics = statistics, topics
        whole = np.ones((1, len(topics)), dtype=np.int32)
        self._values = {key: statistic.measure(whole) for key, statistic in statistics.items()}
        self._draws = {key: {name: np.empty(resamples) for name in names} for key, names in self._values.items()}
        random, count = np.random.default_rng(seed), int(topics.max()) + 1
        step = max(1, _WEIGHTS_AT_ONCE // len(topics))
        for start in tqdm(range(0, resamples, step), desc="resampling", unit="batch", delay=2):
            picks = random.integers(count, size=(min(step, resamples - start), count))
            weights = np.array([np.bincount(row, minlength=count) for row in picks], dtype=np.int32).take(topics, 1)
            for key, statistic in statistics.items():
                for name, values in statistic.measure(weights).items():
                    self._draws[key][name][start : start + step] = values

    def estimates(self, key: Hashable) -> dict[str, Estimate]:
        statistic, estimates = self._statistics[key], {}
        for name, draws in self._draws[key].items():
            value, support = plain(self._values[key][name]), statistic.support(name, self._topics)
            bounds = _percentiles(draws, support)
            if value is not None and bounds:
                # Resampling cannot draw an error that never happened, so it is too sure of a rate near 0 or 1.
                trials: float = support if name == "auroc" and value in (0, 1) else statistic.trials(name)
                if trials > support:  # Korn and Graubard's effective size, or the topics where nothing varies
                    variance = np.nanvar(draws)
                    trials = np.clip(value * (1 - value) / variance, support, trials) if variance else support
                bounds = [*bounds, *_wilson(value, trials)] if trials else bounds
            estimates[name] = _estimate(value, bounds)
        return estimates

    def differences(self, key: Hashable, reference: Hashable) -> dict[str, Estimate]:
        """`key` minus `reference`, in the metrics that both have."""
        ours, theirs, differences = self._statistics[key], self._statistics[reference], {}
        for name, draws in self._draws[key].items():
            if name in self._draws[reference]:
                bounds = _percentiles(draws - self._draws[reference][name], ours.support(name, self._topics))
                first, second = ours.outcomes(name), theirs.outcomes(name)
                if bounds and first is not None and second is not None and len(first) == len(second):
                    bounds += _agresti_min(first - second)
                differences[name] = _estimate(plain(self._values[key][name] - self._values[reference][name]), bounds)
        return differences


def _estimate(value: float | None, bounds: Sequence[float]) -> Estimate:
    return Estimate(value, min(bounds), max(bounds)) if bounds and value is not None else Estimate(value)


def _percentiles(draws: np.ndarray, topics: int) -> list[float]:
    """Hesterberg's expanded percentile interval, which corrects the plain one's narrowness on few topics."""
    draws = draws[~np.isnan(draws)]
    if topics < MIN_TOPICS or not len(draws):
        return []
    upper = ndtr(stdtrit(topics - 1, _UPPER) * np.sqrt(topics / (topics - 1)))
    return np.quantile(draws, [1 - upper, upper]).tolist()


def _wilson(rate: float, trials: float) -> list[float]:
    shrink = ndtri(_UPPER) ** 2 / trials
    centre, reach = rate + shrink / 2, np.sqrt(shrink * (rate * (1 - rate) + shrink / 4))
    return np.clip(np.array([centre - reach, centre + reach]) / (1 + shrink), 0, 1).tolist()


def _agresti_min(changes: np.ndarray) -> list[float]:
    """An interval for the difference of paired rates that holds when only a few texts change sides."""
    trials, net = len(changes) + 2, changes.sum()
    reach = ndtri(_UPPER) * np.sqrt(np.count_nonzero(changes) + 1 - net**2 / trials)
    return np.clip(np.array([net - reach, net + reach]) / trials, -1, 1).tolist()
