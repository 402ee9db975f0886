"""Choosing which of a text's candidate intervals to mark."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from detectors.inference.calibration.state import Calibration, IntervalRule
from detectors.inference.scoring import DocumentOutput
from detectors.predictions import Candidate
from detectors.records import Record, Span, union, within


def non_max_suppression(ranked: Iterable[Candidate]) -> list[Candidate]:
    """The candidates that overlap no better one that is kept. The others are duplicates of those."""
    kept: list[Candidate] = []
    for candidate in ranked:
        place = bisect_left(kept, candidate)
        neighbours = kept[max(place - 1, 0) : place + 1]
        if all(end <= candidate[0] or candidate[1] <= start for start, end, _ in neighbours):
            kept.insert(place, candidate)
    return kept


def selected(ranked: Sequence[Candidate], threshold: float) -> list[Span]:
    """The best candidate, and the others that overlap no better one and reach the threshold."""
    return [(start, end) for start, end, score in non_max_suppression(ranked) if score >= min(threshold, ranked[0][2])]


def with_interval_rules(
    calibration: Calibration, records: Sequence[Record], outputs: Sequence[DocumentOutput]
) -> Calibration:
    """A rule for each head that marks intervals."""

    def fit(own: Sequence[DocumentOutput]) -> IntervalRule:
        threshold = fit_interval_threshold(records, own)
        return IntervalRule(threshold, likely_helps(records, own, threshold))

    first = fit(outputs)
    others = {own[0].interval_head: fit(own) for own in zip(*(output.others for output in outputs), strict=True)}
    return replace(calibration, interval_threshold=first.threshold, marks_likely=first.marks_likely, other_rules=others)


def fit_interval_threshold(records: Sequence[Record], outputs: Sequence[DocumentOutput]) -> float:
    """The candidate score that mislabels the fewest characters of the texts that hold machine writing."""
    # A text's best candidate is marked at any threshold.
    optional = [
        (score, _gain([(start, end)], record.spans))
        for record, output in zip(records, outputs, strict=True)
        if record.spans and output.candidates
        for start, end, score in non_max_suppression(output.candidates)
        if score < output.candidates[0][2]
    ]
    scores, gains = np.array(optional).reshape(-1, 2).T
    # Of thresholds that do equally well, the one nearest 0.5 is likeliest to hold on other texts.
    thresholds = sorted((step / 40 for step in range(1, 40)), key=lambda value: abs(value - 0.5))
    return max(thresholds, key=lambda threshold: gains[scores >= threshold].sum())


def likely_helps(records: Sequence[Record], outputs: Sequence[DocumentOutput], threshold: float) -> bool:
    """Whether the likely intervals, added to the candidates that pass, mislabel no more characters than they mend."""
    gain = 0
    for record, output in zip(records, outputs, strict=True):
        if record.spans and output.candidates:
            chosen = selected(output.candidates, threshold)
            gain += _gain(union([*chosen, *output.likely]), record.spans) - _gain(chosen, record.spans)
    return gain >= 0


def _gain(marked: Sequence[Span], truth: Sequence[Span]) -> int:
    """The characters that marking gets right, less those that it gets wrong."""
    return 2 * sum(end - start for start, end in within(marked, truth)) - sum(end - start for start, end in marked)
