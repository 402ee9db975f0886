"""Refitting a detector's thresholds on a user's own human texts."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from detectors.data.names import COLLABORATIONS, HUMAN_LABELS
from detectors.data.problems import brief
from detectors.errors import InputError
from detectors.inference.calibration import Calibration, Threshold, VerdictConfig
from detectors.inference.detector import Detector
from detectors.inference.findings import Finding
from detectors.inference.fitting import long_documents
from detectors.records import Record, text_digest
from detectors.settings import suggest

log = logging.getLogger(__name__)

MAX_GROUPS = 1000
_HUMAN = (None, *HUMAN_LABELS)
_MACHINE = ("ai", "mixed", *COLLABORATIONS[1:])


def usable(records: Sequence[Record], seen: np.ndarray, column: str | None) -> list[Record]:
    """The records that can bound a false-positive rate: human, each once, and new to the model."""
    kept: dict[int, Record] = {}
    left_out: Counter[str] = Counter()
    digests = np.array([text_digest(record.text) for record in records], dtype=np.uint64)
    for record, digest, trained_on in zip(records, digests.tolist(), np.isin(digests, seen), strict=True):
        label = record.fields.get("label")
        if label not in (*_HUMAN, *_MACHINE):
            raise InputError(
                f"{record.origin}: the label {brief(label)} does not say whether a person wrote the text. Map it, as "
                "in 'data.labels={student:human}', or ignore the column with data.columns.label=null."
            )
        if label in _MACHINE or record.spans:
            left_out["are labelled as machine writing"] += 1
        elif trained_on:
            left_out["were in the training data"] += 1
        elif kept.setdefault(digest, record) is not record:
            left_out["repeat an earlier one"] += 1
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    if not kept:
        raise InputError(f"There is no human text to calibrate on: {reasons or 'there are no rows'}.")
    if reasons:
        log.warning("Of %s texts, some are left out: %s.", f"{len(records):,}", reasons)
    if column is not None:
        _check_groups(list(kept.values()), column)
    return list(kept.values())


def recalibrated(detector: Detector, human: Sequence[Record], config: VerdictConfig, column: str | None) -> Calibration:
    """New thresholds, overall and for each value of `column`. Human texts alone cannot refit the score's scale."""
    findings = find_with_progress(detector, [*human, *long_documents(human)], "calibrating")
    judged = [pair for pair in zip(human, findings, strict=False) if pair[1].words >= config.min_words]
    if not judged:
        raise InputError(f"None of the {len(human):,} texts has the {config.min_words} words that a verdict needs.")
    if len(judged) < len(human):
        log.warning("%s texts are too short for a verdict, and are left out.", f"{len(human) - len(judged):,}")
    before, windows = detector.calibration, [finding.evidence for _, finding in judged]
    calibration = replace(before, config=config, group_column=column, groups={})
    # Too few texts can show that a threshold is too low, but not that a lower one is safe.
    enough = _supports(calibration.fit_threshold(windows, before.even_odds), config)
    for sample in (windows, [finding.evidence for finding in findings[len(human) :]]):
        calibration = calibration.with_tails(sample, never_lower=not enough)
    overall = calibration.fit_threshold(windows, before.even_odds if enough else before.limit())
    calibration = replace(calibration, overall=overall)

    by_group = defaultdict(list)
    for record, finding in judged if column else ():
        if (name := record.fields.get(column or "")) is not None:
            by_group[str(name)].append(calibration.evidence(finding.evidence))
    for name, evidence in sorted(by_group.items()):
        own = Threshold.fit(np.array(evidence), config, before.even_odds)
        calibration.groups[name] = (
            own if _supports(own, config) else replace(own, evidence=max(own.evidence, overall.evidence))
        )
    return calibration


def find_with_progress(detector: Detector, records: Sequence[Record], label: str) -> list[Finding]:
    total = sum(len(record.text) for record in records)
    with tqdm(desc=label, total=total, unit="char", unit_scale=True, delay=2, leave=False) as bar:
        return detector.find(records, lambda done: bar.update(int(done)))


def _supports(threshold: Threshold, config: VerdictConfig) -> bool:
    return threshold.false_positive_bound <= config.false_positive_rate


def _check_groups(records: Sequence[Record], column: str) -> None:
    names = {str(name) for record in records if (name := record.fields.get(column)) is not None}
    if not names:
        columns = {name for record in records[:1000] for name in record.fields} - {column}
        hint = suggest(column, columns) if columns else "The texts have no other columns."
        raise InputError(f"--group {column}: no text has a value in that column. {hint}")
    if len(names) > MAX_GROUPS:
        raise InputError(f"--group {column} has {len(names):,} values; the limit is {MAX_GROUPS:,}.")
