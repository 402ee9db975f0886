"""Average precision of ranked intervals, at the IoU thresholds 0.50, 0.55 ... 0.95."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from detectors.predictions import Candidate
from detectors.records import Span

IOU_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))


class Matches(NamedTuple):
    """One text's candidates, best first."""

    scores: np.ndarray
    hits: np.ndarray
    """[thresholds, candidates]: whether the candidate claimed a true interval."""
    true_intervals: int


def match(truth: Sequence[Span], candidates: Sequence[Candidate]) -> Matches:
    """In order of score, each candidate claims the unclaimed true interval of highest IoU, if that is enough.

    `truth` is sorted and disjoint.
    """
    ranked = sorted(candidates, key=lambda candidate: -candidate[2])
    hits = np.zeros((len(IOU_THRESHOLDS), len(ranked)), dtype=bool)
    # For each true interval, how many thresholds it is claimed at: a claim at one implies claims at all below it.
    claimed = [0] * len(truth)
    for rank, (start, end, _) in enumerate(ranked if truth else ()):
        # An interval that makes up half of the candidate reaches its middle.
        middle = bisect_left(truth, (start + end) / 2, key=itemgetter(1))
        near = [
            (iou, index)
            for index, (low, high) in enumerate(truth[middle : middle + 2], middle)
            if low < end
            and start < high
            and (iou := (min(end, high) - max(start, low)) / (max(end, high) - min(start, low))) >= IOU_THRESHOLDS[0]
        ]
        # True intervals are disjoint, so two are near only when each is exactly half of the candidate.
        for iou, index in near:
            reached = sum(iou >= threshold for threshold in IOU_THRESHOLDS)
            if reached > claimed[index]:
                hits[claimed[index] : reached, rank] = True
                claimed[index] = reached
                break
    return Matches(np.array([score for _, _, score in ranked], dtype=float), hits, len(truth))


def text_ap(matches: Matches) -> np.ndarray:
    """AP of one text at each threshold; NaN where it has no true interval."""
    ranks = np.arange(1, len(matches.scores) + 1)
    return _area(matches.hits, matches.hits.cumsum(axis=1) / ranks, matches.true_intervals)


def pooled_ap(texts: Sequence[Matches]) -> np.ndarray:
    """AP of one ranking of all texts' candidates, in which a false alarm on a human text costs.

    Candidates of equal score enter together, so the order of the texts does not matter.
    """
    true_intervals = sum(text.true_intervals for text in texts)
    if not true_intervals:
        return np.full(len(IOU_THRESHOLDS), np.nan)
    costs = -np.concatenate([text.scores for text in texts])
    ascending = np.sort(costs)
    areas = []
    for hits in np.concatenate([text.hits for text in texts], axis=1):
        levels, found = np.unique(costs[hits], return_counts=True)
        precision = found.cumsum() / np.searchsorted(ascending, levels, side="right")
        areas.append(_area(found[None], precision[None], true_intervals))
    return np.concatenate(areas)


def _area(found: np.ndarray, precision: np.ndarray, true_intervals: int) -> np.ndarray:
    """All-point interpolation: each hit earns the best precision at its rank or later."""
    best_later = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return (found * best_later).sum(axis=1) / (true_intervals or np.nan)
