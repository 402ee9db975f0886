"""Scoring a split during training, each text exactly once, by the path that the export will take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectors.distributed import DistributedContext
from detectors.errors import InputError
from detectors.inference.detector import Detector, in_chunks
from detectors.inference.findings import Finding, find
from detectors.settings import suggest
from detectors.text.windows import Tokenized
from detectors.training.feature_cache import FeatureCache
from detectors.training.progress import progress_bar
from detectors.training.texts import Texts

_BETTER_WHEN_LOWER = (
    "false_positive_rate false_positives calibration_error uncertain boundary_error_words human_flagged"
).split()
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
