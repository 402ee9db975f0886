"""A training run from its config to its export."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from detectors.errors import InputError
from detectors.exports.writing import write_export
from detectors.files import remove, write_json, write_jsonl
from detectors.inference.findings import Finding
from detectors.inference.wording import Wording
from detectors.model import Model
from detectors.training.cache import Cache, fill_cache
from detectors.training.checkpoints import Checkpoints, Progress
from detectors.training.config import RunConfig
from detectors.training.held_out import held_out_metrics
from detectors.training.loop import PhaseLoop
from detectors.training.memo import Memo
from detectors.training.run_folder import choose_output, claimed, logging_to, open_run, require_visible
from detectors.training.setup import Setup, load_start, prepare
from detectors.training.team import Team
from detectors.training.tracking import Tracker
from detectors.training.validation import calibrate_and_measure, find_together

log = logging.getLogger(__name__)

Metrics = dict[str, dict[str, Any]]


def train(config: RunConfig, team: Team) -> tuple[Path, Metrics]:
    """Run every phase and export the last one's best checkpoint. Returns the run's folder and `metrics.json`."""
    output = team.on_main(lambda: choose_output(config))
    return output, carry_out(set_up(replace(config, output=str(output)), team), team)


def set_up(config: RunConfig, team: Team, memo: Memo | None = None) -> Setup:
    """Prepare a run on every process. Nothing is written yet."""

    def prepared() -> tuple[Setup, dict[str, str]]:
        setup = prepare(config, team.device, team.shards, memo)
        load_start(setup)
        encoder = setup.detector.model.encoder.source.identity
        return setup, {"data": setup.dataset.fingerprint, "tokens": setup.tokens_fingerprint, "encoder files": encoder}

    setup, own = team.together(prepared)
    first, *others = team.gather(own)
    for rank, theirs in enumerate(others, 1):
        if differing := [name for name in first if first[name] != theirs[name]]:
            team.agree(InputError(f"Process {rank} has other {differing[0]} than process 0. Give all the same files."))
    return setup


def carry_out(
    setup: Setup, team: Team, on_epoch: Callable[[Progress, float], None] = lambda progress, score: None
) -> Metrics:
    output = Path(str(setup.config.output))
    with claimed(output, team):
        return _carry_out(setup, team, output, on_epoch)


def _carry_out(setup: Setup, team: Team, output: Path, on_epoch: Callable[[Progress, float], None]) -> Metrics:
    config = setup.config
    team.set_timeout(config.timeout)
    team.on_main(lambda: open_run(output, setup))
    team.together(lambda: require_visible(output))
    if team.on_main((output / "metrics.json").exists):
        log.info("The run in %s has finished already.", output)
        return team.on_main(lambda: json.loads((output / "metrics.json").read_text(encoding="utf-8")))

    checkpoints = Checkpoints(output / "checkpoints", config.checkpoint.keep)
    progress = team.on_main(checkpoints.latest) or Progress()
    facts: dict[str, Any] = {"world_size": team.size, "resumed_from_step": progress.step, "encoded_tokens": 0}
    metrics = None
    with ExitStack() as stack:

        def start_tracking() -> Tracker:
            stack.enter_context(logging_to(output / "train.log"))
            tracker = Tracker(output, config.tracking, asdict(config), progress)
            stack.callback(lambda: tracker.close(metrics))
            return tracker

        tracker = team.together(lambda: start_tracking() if team.is_main else None)
        log.info("Training in %s on %d x %s, from step %d", output, team.size, team.device.type, progress.step)
        model = setup.detector.model
        _learn_wording(setup, team)
        if progress.step:
            team.together(lambda: model.load_trained(checkpoints.weights(progress.name)))
        for index in range(progress.phase, len(config.phases)):
            if index > progress.phase:
                progress = Progress(step=progress.step, phase=index)
            cache, encoded = begin_phase(setup, team, index)
            facts["encoded_tokens"] += encoded
            if not progress.finished:
                PhaseLoop(setup, team, progress, cache, checkpoints, tracker, on_epoch).run()
            team.together(lambda: model.load_trained(checkpoints.weights(str(progress.best))))  # noqa: B023

        read = cache.scoring.read if cache else None
        splits = [split for split in setup.scored_in(index) if split in setup.texts]
        findings = {split: find_together(setup.detector, team, setup.texts[split], read) for split in splits}
        facts |= {"steps": progress.step, "best_checkpoint": progress.best, "valid_score": progress.best_score}
        metrics = team.on_main(lambda: _conclude(setup, output, findings, facts, tracker))
    return metrics


def _learn_wording(setup: Setup, team: Team) -> None:
    detector, texts = setup.detector, setup.texts["train"]
    rows = len(setup.dataset.splits["train"])  # attacked copies come after these
    detector.wording = wording = team.on_main(lambda: Wording.fit(rows, texts.__getitem__, detector.is_machine))
    for head in detector.model.heads.values():
        head.wording = wording.of_window if wording else None


def begin_phase(setup: Setup, team: Team, index: int) -> tuple[Cache | None, int]:
    """Ready the encoder, or its cache. Returns the cache, and the number of tokens encoded for it."""
    config, model = setup.config, setup.detector.model
    phase = config.phases[index]
    torch.manual_seed(config.seed + index)  # a new adapter starts the same on every process
    embeds = phase.train == "all" or (phase.train == "lora" and config.encoder.lora.embeddings)
    tokens = setup.tokens_in_use if embeds else None
    team.together(lambda: model.encoder.tune(phase.train, phase.layers, tokens))
    cache, encoded = None, 0
    if config.caches(phase):
        scored = setup.windows(*setup.scored_in(index))
        cache, encoded = fill_cache(model, config.cache, team, setup.training_windows, scored)
        if cache:
            log.info("The cache is ready; %s tokens had to be encoded.", f"{encoded:,}")
    if cache is None:
        team.together(model.encoder.loaded)
    return cache, encoded


def _conclude(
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
    bundle = bool(config.export.bundle) if setup.is_trial else config.export.bundle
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
