"""Keeping length from giving the label away."""

import math
import random
from collections.abc import Callable, Sequence

from sklearn.metrics import roc_auc_score

from detectors.corpus.rows import Row
from detectors.corpus.sentences import count_words, length

TOLERATED_AUROC = 0.53
_UNITS: dict[str, Callable[[str], int]] = {"words": count_words, "characters": len}
_BANDS = 5
_FEWEST_HUMANS = 100
"""With fewer, chance alone often passes the tolerance."""


def length_auroc(rows: Sequence[Row]) -> dict[str, float]:
    """How well each count tells human rows from the rest, in whichever direction is better."""
    machine = [row.label != "human" for row in rows]
    if len(set(machine)) < 2:
        return {}
    scores = {unit: roc_auc_score(machine, [count(row.text) for row in rows]) for unit, count in _UNITS.items()}
    return {unit: round(float(max(score, 1 - score)), 3) for unit, score in scores.items()}


def surplus_mixed_rows(rows: Sequence[Row], seed: int) -> set[Row]:
    """The mixed rows to leave out, from the lengths that have most of them, until length tells little.

    Each is as long as its source, but some lengths yield more: a short text has few ways to be masked.
    """
    if sum(row.label == "human" for row in rows) < _FEWEST_HUMANS:
        return set()
    ordered = sorted(rows, key=lambda row: length(row.text))
    size, dice = math.ceil(len(rows) / _BANDS), random.Random(seed)
    bands = []
    for start in range(0, len(rows), size):
        band = dice.sample(ordered[start : start + size], len(ordered[start : start + size]))
        bands.append((max(1, sum(row.label == "human" for row in band)), [row for row in band if row.label == "mixed"]))
    ratios = [len(mixed) / humans for humans, mixed in bands]
    cap, surplus = max(ratios), set[Row]()
    # A band without mixed rows must not cost the others all of theirs.
    while cap > max(min(ratios), max(ratios) / 4):
        if max(length_auroc([row for row in rows if row not in surplus]).values()) <= TOLERATED_AUROC:
            break
        cap *= 0.95
        surplus = {row for humans, mixed in bands for row in mixed[math.ceil(cap * humans) :]}
    return surplus
