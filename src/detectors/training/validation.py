"""Scoring a split during training, each text exactly once, by the path that the export will take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detectors.batch import Features, Window
from detectors.errors import InputError
from detectors.inference.detector import Detector, in_chunks
from detectors.inference.findings import Finding, find
from detectors.metrics.directions import DIRECTIONS
from detectors.settings import suggest
from detectors.text.windows import Tokenized
from detectors.training.progress import progress_bar
from detectors.training.team import Team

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


def monitor_sign(detector: Detector, name: str) -> int:
    """1 if the metric `head.metric` is better when higher, and -1 if it is when lower."""
    head, _, metric = name.partition(".")
    direction = DIRECTIONS.get(metric) if head == "verdict" else detector.model.heads[head].direction(metric)
    if direction not in ("max", "min"):
        raise InputError(
            f"monitor: it is not declared whether '{name}' is better when higher or lower. Choose another metric or, "
            f'in a head of your own, set directions = {{"{metric}": "min"}} or "max".'
        )
    return 1 if direction == "max" else -1


def monitored(detector: Detector, metrics: dict[str, dict[str, Any]], monitor: Sequence[str]) -> float:
    """The mean of the monitored metrics, each signed so that higher is better."""
    known = {
        f"{head}.{metric}": value
        for head, values in metrics.items()
        for metric, value in values.items()
        if isinstance(value, int | float)
    }
    for name in monitor:
        if name not in known:
            raise InputError(f"monitor: '{name}' is not a metric that valid can give. {suggest(name, known)}")
    return float(np.mean([monitor_sign(detector, name) * known[name] for name in monitor]))
