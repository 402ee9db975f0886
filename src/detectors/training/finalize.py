"""The end of a run: its calibration, its figures and its export."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectors.exports.writing import write_export
from detectors.files import remove, write_json, write_jsonl
from detectors.inference.findings import Finding
from detectors.model import Model
from detectors.training.held_out import held_out_metrics
from detectors.training.setup import Setup
from detectors.training.tracking import Tracker
from detectors.training.validation import calibrate_and_measure

Metrics = dict[str, dict[str, Any]]


def finalize(
    setup: Setup,
    output: Path,
    findings: dict[str, list[Finding]],
    facts: dict[str, Any],
    tracker: Tracker | None,
) -> Metrics:
    """Calibrate on `valid`, measure on `test`, and write the export. `metrics.json` comes last, to mark the end."""
    config, detector = setup.config, setup.detector
    valid = calibrate_and_measure(detector, setup.texts["valid"], findings["valid"], findings["long"])
    split = "test" if "test" in findings else "valid"
    records = setup.dataset.splits[split]
    predictions = detector.judge(records, findings[split])
    metrics = detector.measure(records, predictions)
    write_jsonl(output / "predictions.jsonl", (prediction.to_row(candidates=True) for prediction in predictions))

    detector.provenance |= {"split": split, "metrics": dict(metrics), "data_fingerprint": setup.dataset.fingerprint}
    kept = {name: head for name, head in detector.model.heads.items() if name in (config.export.heads or [name])}
    remove(output / "export")  # left by a run that was killed just before its end
    # A sweep adds the encoder to its best trial's export alone.
    bundle = bool(config.export.bundle) if setup.memo else config.export.bundle
    write_export(replace(detector, model=Model(detector.model.encoder, kept)), output / "export", bundle)
    if tracker:
        tracker.plot()
    metrics["run"] = facts | {
        "split": split,
        "valid": valid,
        "false_positive_bound": detector.calibration.false_positive_bound,
        "seconds": time.monotonic() - setup.started,
    }
    if held_out := held_out_metrics(setup, predictions):
        metrics["run"]["held_out"] = held_out
    write_json(output / "metrics.json", metrics)
    return metrics
