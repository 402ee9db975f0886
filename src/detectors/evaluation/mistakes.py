"""The worst errors, for a person to read."""

from dataclasses import dataclass

import numpy as np

from detectors.evaluation.systems import System
from detectors.predictions import Prediction
from detectors.records import Record, Span, within

QUOTED_CHARACTERS = 2500


@dataclass(frozen=True)
class Mistake:
    record: Record
    prediction: Prediction
    text: str
    """The text, or of a long one the part where the intervals first disagree."""
    marked: list[Span]
    truth: list[Span]


def worst_mistakes(system: System, count: int) -> dict[str, list[Mistake]]:
    """Up to `count` of each kind, by the kind's title."""
    machine, scores = system.rows.machine, system.scores
    if system.answers.decides:
        kinds = {
            "People accused": (~machine & system.flagged, scores),
            "Machine texts missed": (machine & ~system.flagged, -scores),
        }
    else:
        kinds = {
            "Human texts that score highest": (~machine, scores),
            "Machine texts that score lowest": (machine, -scores),
        }
    if system.intervals:
        twice_right, both = system.intervals.shares["char_f1"]
        lengths = np.array([len(record.text) for record in system.rows.records])
        wrong_share = (both - twice_right) / lengths
        kinds["Caught, but in the wrong place"] = machine & system.flagged & (wrong_share > 0.05), wrong_share
    chosen = {
        title: np.flatnonzero(wrong)[np.argsort(-how_bad[wrong], kind="stable")]
        for title, (wrong, how_bad) in kinds.items()
    }
    return {
        title: [_quoted(system.rows.records[row], system.answers.predictions[row]) for row in rows[:count]]
        for title, rows in chosen.items()
    }


def _quoted(record: Record, prediction: Prediction) -> Mistake:
    marked, truth = prediction.ai_char_intervals, record.spans or ()
    first = min({edge for span in marked for edge in span} ^ {edge for span in truth for edge in span}, default=0)
    start = max(0, min(first - QUOTED_CHARACTERS // 5, len(record.text) - QUOTED_CHARACTERS))
    end = start + QUOTED_CHARACTERS
    cut = [[(a - start, b - start) for a, b in within(spans, [(start, end)])] for spans in (marked, truth)]
    return Mistake(record, prediction, record.text[start:end], cut[0], cut[1])
