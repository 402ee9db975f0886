"""Scoring a split during training, each text exactly once, by the path that the export will take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detectors.batch import Features, Window
from detectors.errors import InputError
from detectors.inference.detector import Detector
from detectors.inference.findings import Finding, find
from detectors.inference.fitting import fit_calibration
from detectors.records import text_digest
from detectors.settings import suggest
from detectors.text.windows import Tokenized
from detectors.training.progress import progress_bar
from detectors.training.team import Team


def find_together(
    detector: Detector, team: Team, texts: Sequence[Tokenized], cached: Callable[[Sequence[Window]], Features] | None
) -> list[Finding]:
    order = sorted(range(len(texts)), key=lambda index: len(texts[index].ids))
    own = order[team.rank :: team.size]
    share = [texts[index] for index in own]
    windower = detector.model.encoder.source.windower
    total = sum(len(window) for text in share for window in windower.cut(text))
    with progress_bar("scoring", total, "token", team.speaks and cached is None) as bar:

        def find_share() -> list[Finding]:
            try:
                return find(detector.model, detector.main, share, cached, bar.update)
            except FloatingPointError as error:
                raise InputError(f"{error} Training has diverged: lower the rates.") from None

        findings = team.together(find_share)
    by_index = dict(pair for pairs in team.gather(list(zip(own, findings, strict=True))) for pair in pairs)
    return [by_index[index] for index in range(len(texts))]


def calibrate_and_measure(
    detector: Detector, texts: Sequence[Tokenized], findings: Sequence[Finding], long: Sequence[Finding] = ()
) -> dict[str, dict[str, Any]]:
    """Fit the detector's calibration to these texts, and return its metrics on them."""
    records = [text.record for text in texts]
    # A repeated text, or one that the model was trained on, is no evidence of how it does on new ones.
    first = {text_digest(record.text): record for record in reversed(records)}
    new = {
        id(record)
        for record, seen in zip(first.values(), detector.trained_on([*first.values()]), strict=True)
        if not seen
    }
    machine = [detector.is_machine(record) if id(record) in new else None for record in records]
    detector.calibration = fit_calibration(detector.calibration.config, records, machine, findings, long)
    return detector.measure(records, detector.judge(records, findings))


def monitored(metrics: dict[str, dict[str, Any]], monitor: Sequence[str]) -> float:
    known = {
        f"{head}.{metric}": value
        for head, values in metrics.items()
        for metric, value in values.items()
        if isinstance(value, int | float)
    }
    for name in monitor:
        if name not in known:
            raise InputError(f"monitor: '{name}' is not a metric that valid can give. {suggest(name, known)}")
    return float(np.mean([known[name] for name in monitor]))
