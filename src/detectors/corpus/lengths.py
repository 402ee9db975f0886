"""Keeping length from giving the label away."""

import math
import random
from collections.abc import Callable, Sequence

from sklearn.metrics import roc_auc_score

from detectors.corpus.documents import Document
from detectors.corpus.sentences import count_words, length

MAX_AUROC = 0.53
_UNITS: dict[str, Callable[[str], int]] = {"words": count_words, "characters": len}
_QUANTILES = 5
_MIN_HUMANS = 100
"""With fewer, chance alone often passes the limit."""


def length_auroc(docs: Sequence[Document]) -> dict[str, float]:
    """How well each count tells human documents from the rest, in whichever direction is better."""
    machine = [doc.label != "human" for doc in docs]
    if len(set(machine)) < 2:
        return {}
    scores = {unit: roc_auc_score(machine, [count(doc.text) for doc in docs]) for unit, count in _UNITS.items()}
    return {unit: round(float(max(score, 1 - score)), 3) for unit, score in scores.items()}


def excess_mixed(docs: Sequence[Document], seed: int) -> set[Document]:
    """The mixed documents to leave out, from the lengths that have most of them, until length tells little.

    Each is as long as its source, but some lengths yield more: a short text has few ways to be masked.
    """
    if sum(doc.label == "human" for doc in docs) < _MIN_HUMANS:
        return set()
    ordered = sorted(docs, key=lambda doc: length(doc.text))
    size, rng = math.ceil(len(docs) / _QUANTILES), random.Random(seed)
    quantiles = []
    for start in range(0, len(docs), size):
        quantile = rng.sample(ordered[start : start + size], len(ordered[start : start + size]))
        quantiles.append(
            (max(1, sum(doc.label == "human" for doc in quantile)), [doc for doc in quantile if doc.label == "mixed"])
        )
    ratios = [len(mixed) / humans for humans, mixed in quantiles]
    cap, excess = max(ratios), set[Document]()
    # A quantile without mixed texts must not cost the others all of theirs.
    while cap > max(min(ratios), max(ratios) / 4):
        if max(length_auroc([doc for doc in docs if doc not in excess]).values()) <= MAX_AUROC:
            break
        cap *= 0.95
        excess = {doc for humans, mixed in quantiles for doc in mixed[math.ceil(cap * humans) :]}
    return excess
