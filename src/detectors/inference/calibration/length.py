"""Multiple testing: the more parts of a human text are tested, the higher the best one scores by chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

_TAIL_SHARE = 0.1
_FEW_SEGMENTS = 40


@dataclass
class ExponentialTail:
    """The null distribution of the mean logit of `run` neighbouring windows."""

    run: int = 1
    start: float = 0.0
    scale: float = 1.0

    def critical_value(self, windows: int) -> float:
        return self.start + self.scale * math.log(windows)


@dataclass
class GaussianNull:
    """The null distribution of a segment's n-gram logit, which is a sum over hundreds of tokens."""

    centre: float = 0.0
    spread: float = 1.0
    rate: float = 0.005
    """The share of human texts that may have a segment above the critical value, which is Bonferroni's."""

    def critical_value(self, segments: int) -> float:
        return float(self.centre - self.spread * ndtri(self.rate / segments))


@dataclass(frozen=True, slots=True)
class Segments:
    """The overlapping parts of a text that the n-gram model scored."""

    logits: np.ndarray
    window_logits: np.ndarray
    """The network's, for the window at each one's middle."""
    cores: np.ndarray
    """(N, 2): the characters of each one's middle half, which at the text's ends reaches them."""
    language: object = None


def run_means(logits: np.ndarray, run: int) -> np.ndarray:
    """Of each `run` neighbouring windows, by the first of them."""
    return sliding_window_view(logits, run).mean(1) if len(logits) >= run else np.empty(0)


def fit_tail(human: Sequence[np.ndarray], run: int, rate: float) -> ExponentialTail | None:
    """To the highest tenth of these texts' runs, if they are enough. `rate` of such texts pass its critical value."""
    means = np.concatenate([[], *(run_means(logits, run) for logits in human)])
    if len(means) < 2 * run / _TAIL_SHARE:
        return None
    start = float(np.quantile(means, 1 - _TAIL_SHARE))
    scale = float((means[means >= start] - start).mean())
    return ExponentialTail(run, start + scale * math.log(_TAIL_SHARE / rate), scale)


def fit_nulls(human: Sequence[Segments], rate: float) -> list[GaussianNull]:
    """To the higher half and the highest tenth of each language. Pooled, a narrow one would hide a wide one."""
    languages = dict.fromkeys(text.language for text in human)
    samples = [np.concatenate([text.logits for text in human if text.language == name]) for name in languages]
    return [_null(one, share, rate) for one in samples if len(one) >= _FEW_SEGMENTS for share in (0.5, _TAIL_SHARE)]


def _null(logits: np.ndarray, share: float, rate: float) -> GaussianNull:
    """It matches where the highest `share` of the logits starts, and their mean."""
    start, normal_start = np.quantile(logits, 1 - share), ndtri(1 - share)
    normal_mean = math.exp(-(normal_start**2) / 2) / math.sqrt(2 * math.pi) / share
    spread = (logits[logits >= start].mean() - start) / (normal_mean - normal_start)
    return GaussianNull(float(start - normal_start * spread), float(spread), rate)
