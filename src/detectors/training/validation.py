"""Scoring a split during training, each text exactly once, by the path that the export will take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectors.distributed import DistributedContext
from detectors.errors import InputError
from detectors.inference.detector import Detector, in_chunks
from detectors.inference.findings import Finding, find
from detectors.metrics.directions import DIRECTIONS
from detectors.settings import suggest
from detectors.text.windows import Tokenized
from detectors.training.feature_cache import FeatureCache
from detectors.training.progress import progress_bar
from detectors.training.texts import Texts

_CHUNK_TOKENS = 2_000_000


def find_together(
    detector: Detector, context: DistributedContext, texts: Texts, cache: FeatureCache | None
) -> list[Finding]:
    lengths, cached = texts.lengths, cache.scoring.read if cache else None

    def find_share(own: list[int]) -> list[Finding]:
        with progress_bar("scoring", sum(lengths[n] for n in own), "token", context.is_main and not cache) as bar:

            def advance(tokens: int) -> None:
                bar.update(min(tokens, bar.total - bar.n))  # windows overlap, so they hold more than the texts do

            found: dict[int, Finding] = {}
            for chunk in in_chunks(sorted(own, key=lambda n: -lengths[n]), lengths.__getitem__, _CHUNK_TOKENS):
                chosen = [texts[number] for number in chunk]
                try:
                    findings = find(detector.model, detector.main, chosen, cached, advance, detector.wording)
                except FloatingPointError as error:
                    raise InputError(f"{error} Training has diverged: lower the rates.") from None
                found.update(zip(chunk, findings, strict=True))
            return [found[number] for number in own]

    return context.map(find_share, lengths)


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
