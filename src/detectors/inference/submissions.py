"""Predictions in the formats that PAN's and RAID's scorers read."""

import json
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from detectors.data.config import DataConfig
from detectors.data.names import COLLABORATIONS
from detectors.data.problems import BadRow, brief, refusal
from detectors.data.stream import stream_texts
from detectors.errors import InputError
from detectors.files import atomic, require_unused
from detectors.heads.base import head_config
from detectors.heads.labels import LabelConfig
from detectors.inference.detector import Detector
from detectors.inference.export import Export
from detectors.predictions import Prediction
from detectors.records import Record

log = logging.getLogger(__name__)


def submit(task: str, model: str, texts: Path, folder: Path, config: DataConfig, device: str | None = None) -> Path:
    """Write the submission for `pan_binary`, `pan_collab` or `raid` into `folder`, and return its path."""
    as_array = task == "raid"
    target = folder / ("predictions.json" if as_array else "predictions.jsonl")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the folder to write {target.name} into.")
    require_unused(target)
    ids = _checked_ids(texts, config)
    answer: Callable[[Prediction], float] = _collaboration(model) if task == "pan_collab" else lambda row: row.score
    records = (row for row in stream_texts(texts, config) if isinstance(row, Record))
    predictions = tqdm(Detector.load(model, device).stream(records), "Scoring", total=len(ids), unit=" texts", delay=2)
    with atomic(target) as draft, draft.open("w", encoding="utf-8") as file:
        file.write("[\n" if as_array else "")
        for count, (row_id, prediction) in enumerate(zip(ids, predictions, strict=True), 1):
            file.write(
                json.dumps({"id": row_id, "score" if as_array else "label": answer(prediction)}, allow_nan=False)
            )
            file.write(",\n" if as_array and count < len(ids) else "\n")
        file.write("]\n" if as_array else "")
    return target


def _checked_ids(texts: Path, config: DataConfig) -> list[str | int]:
    """Each row's id as the file types it, or else its number. The whole file is checked before any weights load."""
    ids: dict[str, str | int] = {}
    bad = []
    for row in stream_texts(texts, config):
        if isinstance(row, BadRow):
            bad.append(row)
        elif row.id in ids:
            raise InputError(
                f"{row.origin}: the id {brief(row.id)} is used twice. A submission needs one row for each."
            )
        elif isinstance(given := row.fields.get("id"), int | str):
            ids[row.id] = given
        else:
            ids[row.id] = int(row.id) if row.id.isdecimal() else row.id
    if bad and not config.skips_invalid:
        raise refusal(bad)
    for row in bad:
        log.warning("Left out %s: %s", row.origin, row.message)
    if not ids:
        raise InputError(f"{texts} has no texts.")
    return list(ids.values())


def _collaboration(model: str) -> Callable[[Prediction], int]:
    """PAN's number for the likeliest class of the head that knows all six."""
    manifest = Export.open(model).manifest
    for head in (manifest.main, *manifest.heads):
        config = head_config(head, manifest.heads[head])
        if isinstance(config, LabelConfig):
            names, indices = list(config.classes), enumerate(map(config.class_of, COLLABORATIONS))
            numbers = {names[index]: number for number, index in indices if index is not None}
            if len(numbers) == len(COLLABORATIONS):
                return partial(_likeliest, head, numbers)
    raise InputError(f"{model} has no head for PAN's six kinds of collaboration. Train one with task=pan_collab.")


def _likeliest(head: str, numbers: dict[str, int], prediction: Prediction) -> int:
    return numbers[max(numbers, key=prediction.heads[head].__getitem__)]
