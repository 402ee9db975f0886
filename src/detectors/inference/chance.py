"""How high human writing scores by chance, somewhere in a long text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

_TAIL_SHARE = 0.1
_FEW_STRETCHES = 40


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


@dataclass(frozen=True, slots=True)
class Stretches:
    """The overlapping stretches of a text whose wording was weighed."""

    odds: np.ndarray
    support: np.ndarray
    """The evidence of the window at each one's middle."""
    cores: np.ndarray
    """(N, 2): the characters of each one's middle half, which at the text's ends reaches them."""
    language: object = None


@dataclass
class Bell:
    """A normal tail for the wording of human stretches, which is a sum over hundreds of tokens."""

    centre: float = 0.0
    spread: float = 1.0
    rate: float = 0.005
    """The share of human texts that may have a stretch beyond chance."""

    def chance(self, stretches: int) -> float:
        return float(self.centre - self.spread * ndtri(self.rate / stretches))

    @classmethod
    def fits(cls, human: Sequence[Stretches], rate: float) -> list[Self]:
        """To the higher half and the highest tenth of each language. Pooled, a narrow bell would hide a wide one."""
        languages = dict.fromkeys(text.language for text in human)
        samples = [np.concatenate([text.odds for text in human if text.language == name]) for name in languages]
        samples = [odds for odds in samples if len(odds) >= _FEW_STRETCHES]
        return [cls(*_normal_tail(odds, share), rate) for odds in samples for share in (0.5, _TAIL_SHARE)]


def _normal_tail(values: np.ndarray, share: float) -> tuple[float, float]:
    """The centre and spread that match where the highest `share` of the values starts, and its mean."""
    start, normal_start = np.quantile(values, 1 - share), ndtri(1 - share)
    normal_mean = math.exp(-(normal_start**2) / 2) / math.sqrt(2 * math.pi) / share
    spread = (values[values >= start].mean() - start) / (normal_mean - normal_start)
    return float(start - normal_start * spread), float(spread)
