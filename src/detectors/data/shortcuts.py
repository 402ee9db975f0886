"""Surface features that predict the label alone, which a model would learn instead of authorship."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detectors.data.selection import sample, shuffle_key
from detectors.records import Record

SHORTCUT_AUROC = 0.7

_ROWS = 10_000
_FEWEST_OF_A_LABEL = 10
_STANDARD_ERRORS = 4


def _rate(pattern: str) -> Callable[[str], float]:
    search = re.compile(pattern, re.MULTILINE)
    return lambda text: len(search.findall(text, 0, 5000)) / min(len(text), 5000)


FEATURES: dict[str, Callable[[str], float]] = {
    "length": len,
    "whitespace at the start": lambda text: text[0].isspace(),
    "whitespace at the end": lambda text: text[-1].isspace(),
    "whitespace: line breaks": _rate("\n"),
    "whitespace: double spaces": _rate("  "),
    "whitespace: tabs, carriage returns and unusual spaces": _rate("[\t\r\u00a0\u2000-\u200b\u202f]"),
    "Markdown": _rate(r"\*\*|`|\]\(|^ *(?:#{1,6}|[-*>]|\d+\.) "),
    "typographic quotes and dashes": _rate("[‘’“”«»–—…]"),
    "an unfinished last sentence": lambda text: text.rstrip()[-1].isalnum(),
}


@dataclass(frozen=True)
class Shortcut:
    feature: str
    label: str
    auroc: float
    lang: str | None
    """Set if the shortcut holds in this language only."""
    dataset: str | None

    def __str__(self) -> str:
        where = "".join(f" in {part}" for part in (self.dataset, self.lang) if part)
        return f"{self.feature} alone tells {self.label!r} from the rest{where}, with AUROC {self.auroc:.2f}"


def find_shortcuts(records: Sequence[Record], by_dataset: bool = False) -> list[Shortcut]:
    """Each feature that reaches `SHORTCUT_AUROC` beyond chance, with the label that it gives away best."""
    datasets: dict[str | None, list[Record]] = {}
    for record in records:
        if record.fields.get("label") is not None:
            datasets.setdefault(record.fields["dataset"] if by_dataset else None, []).append(record)
    return [shortcut for name, rows in datasets.items() for shortcut in _shortcuts(sample(rows, _ROWS, seed=0), name)]


def _shortcuts(rows: Sequence[Record], dataset: str | None) -> list[Shortcut]:
    labels = np.array([record.fields["label"] for record in rows], object)
    languages = np.array([record.fields.get("lang") for record in rows], object)
    halves = np.array([shuffle_key(record.text, 1) % 2 == 0 for record in rows], bool)
    scopes = {None: np.ones(len(rows), bool)} | {lang: languages == lang for lang in sorted(set(languages) - {None})}
    classes = [
        (lang, scope, label, positive)
        for lang, scope in scopes.items()
        for label in sorted(set(labels[scope]))
        if _FEWEST_OF_A_LABEL <= (positive := labels[scope] == label).sum() <= scope.sum() - _FEWEST_OF_A_LABEL
    ]
    shortcuts = []
    for name, feature in FEATURES.items():
        values = np.array([feature(record.text) for record in rows], float)
        found = []
        for lang, scope, label, positive in classes:
            auroc = _held_out_auroc(values[scope], positive, halves[scope])
            standard_error = np.sqrt((1 / positive.sum() + 1 / (~positive).sum()) / 12)
            if auroc >= max(SHORTCUT_AUROC, 0.5 + _STANDARD_ERRORS * standard_error):
                found.append(Shortcut(name, label, round(auroc, 3), lang, dataset))
        if found:
            shortcuts.append(max(found, key=lambda shortcut: (shortcut.lang is None, shortcut.auroc)))
    return shortcuts


def _held_out_auroc(values: NDArray[np.float64], positive: NDArray[np.bool_], half: NDArray[np.bool_]) -> float:
    """Score each half by the label's rate in the other, bin by bin, which also finds a label of middling length."""
    if values.min() == values.max():
        return 0.5
    from sklearn.metrics import roc_auc_score

    count = int(np.clip(len(values) // 15, 2, 16))
    edges = np.unique(np.quantile(values, np.arange(count) / count, method="lower"))
    bins = np.searchsorted(edges, values)
    scores = np.zeros(len(values))
    for known in (half, ~half):
        hits, totals = (np.bincount(bins[rows], minlength=len(edges) + 1) for rows in (known & positive, known))
        scores[~known] = ((hits + positive.mean()) / (totals + 1))[bins[~known]]
    return float(roc_auc_score(positive, scores))
