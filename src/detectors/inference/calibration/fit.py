"""Fitting a calibration: the length correction, then Platt scaling, then the threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detectors.inference.calibration.length import GaussianNull, fit_nulls, fit_tail, run_means
from detectors.inference.calibration.platt import fit_platt
from detectors.inference.calibration.state import Calibration, margin, text_logit
from detectors.inference.calibration.threshold import (
    EPSILON,
    VerdictConfig,
    clopper_pearson,
    fit_threshold,
    highest_spared,
)
from detectors.inference.scoring import DocumentOutput

_NGRAM_SHARE = 0.5  # of the false-positive rate goes to the n-gram model, where there is one
_RUN_SHARES = {1: 0.5, 2: 0.1, 3: 0.1, 4: 0.1, 8: 0.1}  # of the rest, for runs of so many windows
_ENOUGH_SEGMENTS = 500


def fit_calibration(
    config: VerdictConfig,
    human: Sequence[DocumentOutput],
    clusters: np.ndarray,
    machine: Sequence[DocumentOutput],
    long: Sequence[DocumentOutput],
) -> Calibration:
    """`clusters` has a number for each human text; `long` are the outputs of their `long_documents`."""
    calibration = with_lengths(Calibration(config), human, long)
    if human:  # the length correction needs a threshold, and the final one needs Platt scaling
        calibration = with_threshold(calibration, [replace(one, segments=None) for one in human], clusters, -np.inf)
    logits = np.array([text_logit(calibration, output.evidence) for output in (*human, *machine)])
    slope, intercept = fit_platt(logits, np.arange(len(logits)) >= len(human))
    calibration = replace(calibration, slope=slope, intercept=intercept)
    return with_threshold(calibration, human, clusters, calibration.neutral_logit)


def with_lengths(
    calibration: Calibration, human: Sequence[DocumentOutput], long: Sequence[DocumentOutput]
) -> Calibration:
    """Fit each null distribution that the texts suffice for, to the long documents if they do."""
    read, rate = [text.segments for text in long if text.segments], calibration.config.false_positive_rate
    nulls = fit_nulls(read, _NGRAM_SHARE * rate) if sum(len(text.logits) for text in read) >= _ENOUGH_SEGMENTS else []
    tails, rate = {tail.run: tail for tail in calibration.tails}, rate * (1 - _NGRAM_SHARE if nulls else 1)
    for sample in (human, long):
        for run, share in _RUN_SHARES.items():
            if tail := fit_tail([output.evidence for output in sample], run, share * rate):
                tails[run] = tail
    single, *longer = tails.values()
    return replace(calibration, tail_start=single.start, tail_scale=single.scale, run_tails=longer, wording=nulls)


def with_threshold(
    calibration: Calibration, human: Sequence[DocumentOutput], clusters: np.ndarray, floor: float
) -> Calibration:
    """The n-gram model's critical value first rises until it takes only its share of the allowed false positives."""
    if calibration.wording and human:
        peaks = np.array([margin(calibration, output.segments).max(initial=0.0) for output in human])
        allowed, _ = clopper_pearson(len(np.unique(clusters)), calibration.config)
        if peak := highest_spared(peaks, clusters, int(_NGRAM_SHARE * allowed)):
            nulls = [*calibration.wording, GaussianNull(spread=0.0)]  # the last stands for the floor of 0
            nulls = [replace(null, centre=null.centre + peak + EPSILON) for null in nulls]
            calibration = replace(calibration, wording=nulls)
    clearing = np.array([_clearing_threshold(calibration, output) for output in human])
    return replace(calibration, overall=fit_threshold(clearing, clusters, calibration.config, floor))


def _clearing_threshold(calibration: Calibration, output: DocumentOutput) -> float:
    """The lowest that leaves the text unflagged. It is not `text_logit`, which itself moves with the threshold."""
    if (margin(calibration, output.segments) > 0).any():
        return np.inf
    windows = output.evidence
    peaks = ((run_means(windows, tail.run).max(), tail) for tail in calibration.tails if tail.run < len(windows))
    return max([windows.mean(), *(peak for peak, tail in peaks if peak > tail.critical_value(len(windows)))])
