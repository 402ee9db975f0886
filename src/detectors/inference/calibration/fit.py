"""Fitting a calibration: the length correction, then Platt scaling, then the threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detectors.inference.calibration.length import ExponentialTail, GaussianNull, fit_nulls, fit_tail, run_means
from detectors.inference.calibration.platt import fit_platt
from detectors.inference.calibration.state import Calibration, margin, text_logit
from detectors.inference.calibration.threshold import EPSILON, VerdictConfig, clopper_pearson, fit_threshold
from detectors.inference.findings import Finding

_NGRAM_SHARE = 0.5  # of the false-positive rate goes to the n-gram model, where there is one
_RUN_SHARES = {1: 0.5, 2: 0.1, 3: 0.1, 4: 0.1, 8: 0.1}  # of the rest, for runs of so many windows
_ENOUGH_STRETCHES = 500


def fit_calibration(
    config: VerdictConfig, findings: Sequence[Finding], machine: Sequence[bool], long: Sequence[Finding] = ()
) -> Calibration:
    """`machine` says which texts hold machine writing; `long` are the findings of `long_documents`."""
    human = [finding for finding, label in zip(findings, machine, strict=True) if not label]
    calibration = with_lengths(Calibration(config), human, long)
    if human:  # the length correction needs a threshold, and the final one needs Platt scaling
        calibration = with_threshold(calibration, [replace(finding, stretches=None) for finding in human], -np.inf)
    logits = np.array([text_logit(calibration, finding.evidence) for finding in findings])
    slope, intercept = fit_platt(logits, np.array(machine, dtype=bool))
    calibration = replace(calibration, slope=slope, intercept=intercept)
    return with_threshold(calibration, human, calibration.even_odds)


def with_lengths(
    calibration: Calibration, human: Sequence[Finding], long: Sequence[Finding], never_lower: bool = False
) -> Calibration:
    """Refit each null distribution that the texts suffice for. Few can raise a critical value, and never lower it."""
    read, rate = [text.stretches for text in long if text.stretches], calibration.config.false_positive_rate
    enough = sum(len(text.logits) for text in read) >= _ENOUGH_STRETCHES
    nulls = fit_nulls(read, _NGRAM_SHARE * rate) if enough or calibration.wording else []
    if never_lower or not enough or not nulls:
        nulls += [replace(null, rate=min(null.rate, _NGRAM_SHARE * rate)) for null in calibration.wording]
    tails, rate = {tail.run: tail for tail in calibration.tails}, rate * (1 - _NGRAM_SHARE if nulls else 1)
    for sample in (human, long):
        for run, share in _RUN_SHARES.items():
            if new := fit_tail([finding.evidence for finding in sample], run, share * rate):
                old = tails.get(run, new) if never_lower else new
                tails[run] = ExponentialTail(run, max(old.start, new.start), max(old.scale, new.scale))
    single, *longer = tails.values()
    return replace(calibration, tail_start=single.start, tail_scale=single.scale, run_tails=longer, wording=nulls)


def with_threshold(calibration: Calibration, human: Sequence[Finding], floor: float) -> Calibration:
    """The n-gram model's critical value first rises until it takes only its share of the allowed false positives."""
    if calibration.wording and human:
        peaks = sorted((margin(calibration, finding.stretches).max(initial=0.0) for finding in human), reverse=True)
        if peak := float(peaks[int(_NGRAM_SHARE * clopper_pearson(len(human), calibration.config)[0])]):
            nulls = [*calibration.wording, GaussianNull(spread=0.0)]  # the last stands for the floor of 0
            nulls = [replace(null, centre=null.centre + peak + EPSILON) for null in nulls]
            calibration = replace(calibration, wording=nulls)
    clearing = np.array([_clearing_threshold(calibration, finding) for finding in human])
    return replace(calibration, overall=fit_threshold(clearing, calibration.config, floor))


def _clearing_threshold(calibration: Calibration, finding: Finding) -> float:
    """The lowest that leaves the text unflagged. It is not `text_logit`, which itself moves with the threshold."""
    if (margin(calibration, finding.stretches) > 0).any():
        return np.inf
    windows = finding.evidence
    peaks = ((run_means(windows, tail.run).max(), tail) for tail in calibration.tails if tail.run < len(windows))
    return max([windows.mean(), *(peak for peak, tail in peaks if peak > tail.critical_value(len(windows)))])
