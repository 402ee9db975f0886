"""Scoring a split during training, each text exactly once, by the path that the export will take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detectors.batch import Features, Window
from detectors.errors import InputError
from detectors.inference.detector import Detector, in_chunks
from detectors.inference.findings import Finding, find
from detectors.settings import suggest
from detectors.text.windows import Tokenized
from detectors.training.progress import progress_bar
from detectors.training.team import Team

_BETTER_WHEN_LOWER = (
    "false_positive_rate false_positives calibration_error uncertain boundary_error_words human_flagged"
).split()
_CHUNK_TOKENS = 2_000_000


def find_together(
    detector: Detector, team: Team, texts: Sequence[Tokenized], cached: Callable[[Sequence[Window]], Features] | None
) -> list[Finding]:
    lengths = [len(text.ids) for text in texts]
    own = sorted(range(len(texts)), key=lambda index: -lengths[index])[team.rank :: team.size]
    with progress_bar("scoring", sum(lengths[index] for index in own), "token", team.speaks and cached is None) as bar:

        def advance(tokens: int) -> None:
            bar.update(min(tokens, bar.total - bar.n))  # windows overlap, so they hold more than the texts do

        def find_share() -> list[Finding]:
            chunks = ([texts[index] for index in chunk] for chunk in in_chunks(own, lengths.__getitem__, _CHUNK_TOKENS))
            try:
                return [
                    found
                    for chunk in chunks
                    for found in find(detector.model, detector.main, chunk, cached, advance, detector.wording)
                ]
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
    detector.fit_calibration(records, findings, long)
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
    return float(
        np.mean([-known[name] if name.partition(".")[2] in _BETTER_WHEN_LOWER else known[name] for name in monitor])
    )
