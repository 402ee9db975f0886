"""From a finding and a calibration to a prediction whose parts agree."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
import regex
from scipy.ndimage import binary_propagation

from detectors.heads.base import Head
from detectors.inference.calibration import Calibration
from detectors.inference.findings import Finding
from detectors.predictions import Candidate, Label, Prediction
from detectors.records import Record, Span, within

_WHOLE = 0.9  # a text is `ai`, not `mixed`, once its intervals cover this share of it
_LONGEST_WORD = 40
_INSIDE_WORD = regex.compile(
    r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]]{2}", regex.V1
)  # no spaces in these


def judge(record: Record, finding: Finding, calibration: Calibration, main: Head) -> Prediction:
    evidence = calibration.evidence(finding.evidence, finding.stretches)
    score = calibration.probability(evidence)
    heads = dict(finding.probabilities)
    if main.human_classes:
        heads[main.name] = _rescaled(heads[main.name], main, score)
    limit = calibration.limit(record.fields.get(calibration.group_column or ""))
    label: Label
    intervals: list[Span] = []
    if finding.words < calibration.config.min_words:
        label = "uncertain"
    elif evidence <= limit:
        label = "human"
    elif finding.candidates is None and _is_partial(heads.get(main.name, {}), main):
        label = "mixed"  # the class says that a part is machine-written, and no head says which
    else:
        intervals = merged(_whole_words(record.text, *span) for span in _passages(finding, calibration, limit))
        covered = sum(len(record.text[start:end].strip()) for start, end in intervals)
        label = "ai" if covered >= _WHOLE * len(record.text.strip()) else "mixed"
    return Prediction(finding.id, score, label, intervals, heads, finding.candidates or [])


def merged(spans: Iterable[Span]) -> list[Span]:
    """The union of intervals, sorted and disjoint."""
    union: list[Span] = []
    for start, end in sorted(spans):
        if union and start <= union[-1][1]:
            union[-1] = (union[-1][0], max(end, union[-1][1]))
        else:
            union.append((start, end))
    return union


def disjoint(ranked: Iterable[Candidate]) -> list[Candidate]:
    """The candidates that overlap no better one that is kept. The others are rival guesses at the same passage."""
    kept: list[Candidate] = []
    for candidate in ranked:
        place = bisect_left(kept, candidate)
        neighbours = kept[max(place - 1, 0) : place + 1]
        if all(end <= candidate[0] or candidate[1] <= start for start, end, _ in neighbours):
            kept.insert(place, candidate)
    return kept


def passing(ranked: Sequence[Candidate], threshold: float) -> list[Span]:
    """The best candidate, and the others that overlap no better one and reach the threshold."""
    return [(start, end) for start, end, score in disjoint(ranked) if score >= min(threshold, ranked[0][2])]


def _passages(finding: Finding, calibration: Calibration, limit: float) -> list[Span]:
    """The intervals of a flagged text: never none, and only where the evidence is."""
    zones = merged([*_flagged_zones(finding, calibration, limit), *_flagged_stretches(finding, calibration, limit)])
    if not finding.candidates:
        return zones
    starts, ends = np.array(zones).T
    table = np.array(finding.candidates)
    touching = np.searchsorted(starts, table[:, 1], side="left") > np.searchsorted(ends, table[:, 0], side="right")
    near = [candidate for candidate, touches in zip(finding.candidates, touching, strict=True) if touches]
    sure = passing(near, calibration.interval_threshold)
    return merged([*sure, *(within(finding.likely, zones) if calibration.marks_likely else ())]) or zones


def _flagged_zones(finding: Finding, calibration: Calibration, limit: float) -> list[Span]:
    evidence = finding.evidence
    if calibration.evidence(evidence) <= limit:
        return []
    # One flagged passage does not lower the bar for the other pages; a text flagged as a whole does.
    whole = evidence.mean() > limit
    strength, bar = (evidence, calibration.even_odds) if whole else (calibration.passages(evidence), limit)
    # A run's mean can carry a window that is human on its own.
    strong = (strength >= min(bar, strength.max())) & (evidence >= min(calibration.even_odds, evidence.max()))
    # A passage goes on through the neighbouring windows that would be flagged on their own.
    flagged = binary_propagation(strong, mask=strong | (evidence > limit))
    return list(compress(finding.zones, flagged))


def _flagged_stretches(finding: Finding, calibration: Calibration, limit: float) -> list[Span]:
    strong = calibration.worded(finding.stretches) > limit
    if finding.stretches is None or not strong.any():
        return []
    # Likewise through the neighbours whose wording would stand out on its own.
    flagged = binary_propagation(strong, mask=calibration.surplus(finding.stretches, among=1) > 0)
    return [(start, end) for start, end in finding.stretches.cores[flagged].tolist() if start < end]


def _whole_words(text: str, start: int, end: int) -> Span:
    """Windows and character coordinates can end inside a word."""

    def edge(position: int, step: int) -> int:
        for place in range(position, position + step * _LONGEST_WORD, step):
            if place in (0, len(text)) or not _INSIDE_WORD.fullmatch(text, place - 1, place + 1):
                return place
        return position

    return edge(start, -1), edge(end, 1)


def _rescaled(probabilities: dict[str, float], main: Head, score: float) -> dict[str, float]:
    """The main head's probabilities, moved so that its human classes add up to one less the score."""
    human = {label: label in main.human_classes for label in probabilities}
    floored = {label: max(value, 1e-30) for label, value in probabilities.items()}
    totals = {side: sum(value for label, value in floored.items() if human[label] == side) for side in (True, False)}
    return {
        label: value / totals[human[label]] * (1 - score if human[label] else score) for label, value in floored.items()
    }


def _is_partial(probabilities: dict[str, float], main: Head) -> bool:
    machine = {label: value for label, value in probabilities.items() if label not in main.human_classes}
    return bool(machine) and max(machine, key=machine.__getitem__) in main.partial_classes
