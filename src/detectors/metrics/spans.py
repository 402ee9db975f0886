"""Metrics of the intervals found in texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectors.metrics.average_precision import IOU_THRESHOLDS, Matches, match, pooled_ap, text_ap
from detectors.metrics.undefined import plain, ratio
from detectors.predictions import Prediction
from detectors.records import Record, Span, union

Shares = dict[str, tuple[np.ndarray, np.ndarray]]
"""Metrics as a numerator and a denominator for each row, so that any subset or resample is two sums."""


@dataclass(frozen=True)
class IntervalScores:
    shares: Shares
    matches: list[Matches]

    def summary(self) -> dict[str, Any]:
        metrics = {name: plain(ratio(part.sum(), whole.sum())) for name, (part, whole) in self.shares.items()}
        pooled = pooled_ap(self.matches)
        return metrics | {"pooled_ap50": plain(pooled[0]), "pooled_ap50_95": plain(pooled.mean())}


def interval_metrics(records: Sequence[Record], predictions: Sequence[Prediction]) -> dict[str, Any]:
    """Every interval metric over the annotated rows.

    `map50` and `map50_95` are the published ones, which leave human texts out. The `all_ai_` pair is what
    answering "all of it is AI" scores on them.
    """
    return score_intervals(records, predictions).summary()


def score_intervals(records: Sequence[Record], predictions: Sequence[Prediction]) -> IntervalScores:
    """Score each row. One that is not annotated adds nothing to any metric."""
    rows = len(records)
    ap, all_ai_ap = np.zeros((2, rows, len(IOU_THRESHOLDS)))
    machine, mixed, human, marked, true_chars, marked_chars, right_chars, boundary = np.zeros((8, rows))
    matches = []
    for row, (record, prediction) in enumerate(zip(records, predictions, strict=True)):
        if record.spans is None:
            continue
        matches.append(match(record.spans, prediction.candidates))
        true_chars[row], marked_chars[row] = _covered(record.spans), _covered(prediction.ai_char_intervals)
        if not record.spans:
            human[row], marked[row] = 1, marked_chars[row] > 0
            continue
        machine[row] = 1
        mixed[row] = true_chars[row] < len(record.text) and record.fields.get("label") != "ai"
        ap[row] = text_ap(matches[-1])
        all_ai_ap[row] = text_ap(match(record.spans, [(0, len(record.text), 1.0)]))
        either = _covered([*record.spans, *prediction.ai_char_intervals])
        right_chars[row] = true_chars[row] + marked_chars[row] - either
        if mixed[row]:
            found = first_machine_word(record.text, prediction.ai_char_intervals)
            boundary[row] = abs(found - first_machine_word(record.text, record.spans))
    shares = {
        "map50": (ap[:, 0], machine),
        "map50_95": (ap.mean(axis=1), machine),
        "mixed_map50": (ap[:, 0] * mixed, mixed),
        "mixed_map50_95": (ap.mean(axis=1) * mixed, mixed),
        "all_ai_map50": (all_ai_ap[:, 0], machine),
        "all_ai_map50_95": (all_ai_ap.mean(axis=1), machine),
        "char_f1": (2 * right_chars, true_chars + marked_chars),
        "char_precision": (right_chars, marked_chars),
        "char_recall": (right_chars, true_chars),
        "human_flagged": (marked, human),
        "boundary_error_words": (boundary, mixed),
    }
    return IntervalScores(shares, matches)


def first_machine_word(text: str, spans: Sequence[Span]) -> int:
    """SemEval-2024 8C's boundary: an index into `text.split(" ")`, or the number of words if there is no interval."""
    if not spans:
        return text.count(" ") + 1
    start = min(spans)[0]
    # An interval that opens on the space between two words begins with the second.
    return text.count(" ", 0, start + (start > 0 and text[start - 1] != " "))


def _covered(spans: Sequence[Span]) -> int:
    """The number of characters in at least one of the intervals."""
    return sum(end - start for start, end in union(spans))
