"""Running a detector over rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from tqdm import tqdm

from detectors.distributed import DistributedContext
from detectors.errors import InputError
from detectors.evaluation.systems import Answers
from detectors.metrics.verdicts import FLAGGING_LABELS
from detectors.predictions import Prediction
from detectors.records import Record

if TYPE_CHECKING:
    from detectors import Detector

Item = TypeVar("Item")
_SPOT_CHECKS = 16
_EMBEDDED_AT_ONCE = 32
_SCORE_NOISE = 0.05  # room for bf16 and other hardware


def progress(texts: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(texts, desc=title, total=total, unit="text", delay=1)


def predict(detector: "Detector", records: Sequence[Record], title: str) -> list[Prediction]:
    return list(progress(detector.stream(records), title, len(records)))


def predict_together(
    detector: "Detector", records: Sequence[Record], title: str, context: DistributedContext
) -> list[Prediction]:
    lengths = [len(record.text) for record in records]
    return context.map(lambda own: predict(detector, [records[row] for row in own], title), lengths)


def predict_changed(
    detector: "Detector",
    records: Sequence[Record],
    originals: Sequence[Record],
    known: Sequence[Prediction],
    title: str,
) -> list[Prediction]:
    """Predictions for edited copies of `originals`. A text that is still the same keeps its `known` one."""
    changed = [row for row, record in enumerate(records) if record.text != originals[row].text]
    fresh = dict(zip(changed, predict(detector, [records[row] for row in changed], title), strict=True))
    return [fresh.get(row, prediction) for row, prediction in enumerate(known)]


def embed(detector: "Detector", records: Sequence[Record]) -> np.ndarray:
    starts = tqdm(range(0, len(records), _EMBEDDED_AT_ONCE), desc="embedding for the map", unit="batch", delay=1)
    return np.concatenate([detector.embed(one.text for one in records[at : at + _EMBEDDED_AT_ONCE]) for at in starts])


def with_right_class(detector: "Detector", records: Sequence[Record], answers: Answers) -> Answers:
    """Only the head knows which label is which of its classes, so it is asked to mark each row."""
    if len(answers.predictions[0].heads.get(detector.main, ())) <= 2:
        return answers
    head = detector.model.heads[detector.main]
    pairs = progress(zip(records, answers.predictions, strict=True), "marking classes", len(records))
    right = [head.measure([record], [prediction]).get("accuracy") for record, prediction in pairs]
    return replace(answers, right_class=np.array(right, dtype=float))


def require_same_model(detector: "Detector", records: Sequence[Record], saved: Answers) -> None:
    """Saved predictions stand in for the model's own only if they are its own, under today's threshold."""
    rows = range(0, len(records), max(1, len(records) // _SPOT_CHECKS))
    for row, fresh in zip(rows, predict(detector, [records[row] for row in rows], "checking"), strict=True):
        old = saved.predictions[row]
        if abs(old.score - fresh.score) > _SCORE_NOISE or old.heads.keys() != fresh.heads.keys():
            raise InputError(
                f"{saved.name} is not this model's: it has score {old.score:.3f} and heads {list(old.heads)} for id "
                f"{old.id!r}, where the model gives {fresh.score:.3f} and {list(fresh.heads)}. "
                "Leave out model=, or name the file in compare=[...]."
            )
    threshold = detector.calibration.threshold
    for old in () if detector.calibration.groups else saved.predictions:
        flagged = old.label in FLAGGING_LABELS
        if not saved.decides or (old.label != "uncertain" and (old.score - threshold) * (1 if flagged else -1) < -1e-6):
            raise InputError(
                f"{saved.name} was not labelled at this model's threshold of {threshold:.3f}: id {old.id!r} is "
                f"'{old.label}' with score {old.score:.3f}. Leave out predictions=, to score the texts again."
            )
