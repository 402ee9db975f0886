"""The lowest threshold whose Clopper-Pearson bound on false positives is within the rate that was asked for."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from detectors.settings import require_range

EPSILON = 1e-3  # keeps rounding from lifting the human text at a threshold over it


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
    """The logit above which a text is flagged."""
    human_texts: int = 0
    false_positive_bound: float = 1.0
    """What those texts support. With too few of them it is above the rate that was asked for."""


def clopper_pearson(trials: int, config: VerdictConfig) -> tuple[int, float]:
    """The most false positives among so many trials whose upper bound is within the rate, or else 0, and that bound."""
    flagged = np.arange(trials)
    bounds = betaincinv(flagged + 1, trials - flagged, config.confidence)
    allowed = max(int((bounds <= config.false_positive_rate).sum()) - 1, 0)
    return allowed, float(bounds[allowed])


def fit_threshold(logits: np.ndarray, config: VerdictConfig, floor: float) -> Threshold:
    """From the logits of human texts. It is never below `floor`."""
    if not len(logits):
        return Threshold(floor)
    allowed, bound = clopper_pearson(len(logits), config)
    return Threshold(max(float(np.sort(logits)[::-1][allowed]) + EPSILON, floor), len(logits), bound)
