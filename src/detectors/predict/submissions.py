"""Predictions in the formats that PAN's and RAID's scorers read."""

import json
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from detectors.data.config import DataConfig
from detectors.data.names import COLLABORATIONS
from detectors.data.problems import BadText, brief, refusal
from detectors.data.stream import stream_texts
from detectors.errors import InputError
from detectors.files import atomic, require_unused
from detectors.heads.base import head_config
from detectors.heads.labels import LabelConfig
from detectors.inference.detector import Detector
from detectors.inference.export import Export
from detectors.predictions import Prediction
from detectors.records import Record
from detectors.text.cleaning import undisguised
from detectors.text.words import count_words

log = logging.getLogger(__name__)

_NO_EVIDENCE = 0.0  # below every threshold, so a row without words accuses nobody


def submit(task: str, model: str, texts: Path, folder: Path, config: DataConfig, device: str | None = None) -> Path:
    """Write the submission for `pan_binary`, `pan_collab` or `raid` into `folder`, and return its path."""
    as_array = task == "raid"
    target = folder / ("predictions.json" if as_array else "predictions.jsonl")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the folder to write {target.name} into.")
    require_unused(target)
    ids, unscored = _checked_ids(texts, config, answer_all=task == "raid")
    answer: Callable[[Prediction], float] = _collaboration(model) if task == "pan_collab" else lambda row: row.score
    rows = stream_texts(texts, config, mention=lambda _: None)
    records = (row for row in rows if isinstance(row, Record) and row.id not in unscored)
    scored = Detector.load(model, device).stream(records)
    answers = map(answer, tqdm(scored, "Scoring", total=len(ids) - len(unscored), unit=" texts", delay=2))
    with atomic(target) as draft, draft.open("w", encoding="utf-8") as file:
        file.write("[\n" if as_array else "")
        for count, (name, row_id) in enumerate(ids.items(), 1):
            value = _NO_EVIDENCE if name in unscored else next(answers, None)
            if value is None or (count == len(ids) and next(answers, None) is not None):
                raise InputError(f"{texts} changed while it was being scored. Run the command again.")
            file.write(json.dumps({"id": row_id, "score" if as_array else "label": value}, allow_nan=False))
            file.write(",\n" if as_array and count < len(ids) else "\n")
        file.write("]\n" if as_array else "")
    return target


def _checked_ids(texts: Path, config: DataConfig, answer_all: bool) -> tuple[dict[str, str | int], set[str]]:
    """From each row's id to the same as the file types it, and the ids of the rows that have no words to score.

    The whole file is checked before any weights load. RAID's scorer gives no total unless every id is answered.
    """
    ids: dict[str, str | int] = {}
    bad, unscored = [], []
    for row in stream_texts(texts, config):
        if answer_all and isinstance(row, Record) and not count_words(undisguised(row.text), 1):
            row = BadText(row.id, row.origin, "the text has no words.", row.fields.get("id"))
        if isinstance(row, Record):
            given = row.fields.get("id")
        elif answer_all and isinstance(row, BadText):
            given = row.given_id
            unscored.append(row)
        else:
            bad.append(row)
            continue
        if row.id in ids:
            raise InputError(
                f"{row.origin}: the id {brief(row.id)} is used twice. A submission needs one row for each."
            )
        ids[row.id] = given if isinstance(given, int | str) else int(row.id) if row.id.isdecimal() else row.id
    if bad and answer_all:
        raise refusal(bad, "Correct them: a RAID submission must answer every id.")
    if bad and not config.skips_invalid:
        raise refusal(bad)
    if len(ids) == len(unscored):
        raise InputError(f"{texts} has no texts.")
    for row in bad:
        log.warning("Left out %s: %s", row.origin, row.message)
    for row in unscored:
        log.warning("Given the score %s: %s: %s", _NO_EVIDENCE, row.origin, row.message)
    return ids, {row.id for row in unscored}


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
