"""A training run from its config to its export."""

import gc
import logging
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from detectors.distributed import DistributedContext
from detectors.errors import InputError
from detectors.files import PARTIAL_PREFIX, remove
from detectors.inference.wording import Wording
from detectors.training.checkpoints import Checkpoints, Progress
from detectors.training.config import RunConfig
from detectors.training.feature_cache import CacheBuilder, FeatureCache, InMemory, leave_gpu
from detectors.training.finalize import Metrics, finalize
from detectors.training.loop import OnEpoch, PhaseLoop
from detectors.training.memo import Memo
from detectors.training.run_folder import (
    choose_output,
    claimed,
    finished_metrics,
    logging_to,
    open_run,
    require_visible,
)
from detectors.training.sanity_check import miniature, quietly
from detectors.training.setup import Setup, load_start, new_model, prepare
from detectors.training.tracking import Tracker
from detectors.training.validation import find_together

log = logging.getLogger(__name__)


def train(config: RunConfig, context: DistributedContext) -> tuple[Path, Metrics]:
    """Run every phase and export the last one's best checkpoint. Returns the run's folder and `metrics.json`."""
    output = context.on_main(lambda: choose_output(config))
    return output, fit(set_up(replace(config, output=str(output)), context), context)


def set_up(config: RunConfig, context: DistributedContext, memo: Memo | None = None) -> Setup:
    """Prepare a run on every process. Nothing is written yet."""

    def prepared() -> tuple[Setup, dict[str, str]]:
        setup = prepare(config, context.device, context.shards, memo)
        load_start(setup)
        encoder = setup.detector.model.encoder.source.identity
        return setup, {"data": setup.dataset.fingerprint, "tokens": setup.tokens_fingerprint, "encoder files": encoder}

    setup, own = context.run_synced(prepared)
    first, *others = context.gather(own)
    for rank, theirs in enumerate(others, 1):
        if differing := [name for name in first if first[name] != theirs[name]]:
            context.raise_on_all(
                InputError(f"Process {rank} has other {differing[0]} than process 0. Give all the same files.")
            )
    return setup


def fit(setup: Setup, context: DistributedContext, on_epoch: OnEpoch = lambda progress, score: None) -> Metrics:
    config, output = setup.config, Path(str(setup.config.output))
    with ExitStack() as stack:
        stack.enter_context(claimed(output, context))
        context.on_main(lambda: open_run(output, setup))
        context.run_synced(lambda: require_visible(output))
        if finished := context.on_main(lambda: finished_metrics(output)):
            log.info("The run in %s has finished already.", output)
            return finished
        progress = context.on_main(Checkpoints(output / "checkpoints", config.checkpoint.keep).latest) or Progress()
        metrics = tracker = None
        with context.synced():
            if context.is_main:
                stack.enter_context(logging_to(output / "train.log"))
                tracker = Tracker(output, config.tracking, asdict(config), progress)
                stack.callback(lambda: tracker.close(metrics))
        log.info(
            "Training in %s on %d x %s, from step %d", output, context.world_size, context.device.type, progress.step
        )
        if not progress.step:
            sanity_check(setup, context, output)
        metrics = _run_phases(setup, context, progress, tracker, on_epoch)
        return metrics


def sanity_check(setup: Setup, context: DistributedContext, folder: Path) -> None:
    """Take a miniature of the run through all its stages, on every process. A sweep does it once."""

    def check() -> None:
        config, output = setup.config, folder / f"{PARTIAL_PREFIX}sanity-check"
        if all(map(config.caches, config.phases)) and cache_builder(setup, context, len(config.phases) - 1).is_warm():
            return  # the first step is moments away, and the encoder need never load
        log.info("Trying a step, a validation, a checkpoint and an export on a few rows.")
        encoder = setup.detector.model.encoder
        parts = encoder.source, encoder.device, encoder.precision
        del encoder
        with quietly():
            try:
                context.on_main(lambda: remove(output))  # left by a kill
                small = context.run_synced(lambda: miniature(setup, output, context.world_size))
                _run_phases(small, context, Progress(), None, lambda progress, score: None)
            finally:
                if context.is_main:
                    remove(output)
            del small
            with context.synced():
                setup.detector.model = new_model(config, *parts)
                gc.collect()
                load_start(setup)

    if setup.config.sanity_check:
        (setup.memo or Memo()).get("sanity check", None, check)


def _run_phases(
    setup: Setup, context: DistributedContext, progress: Progress, tracker: Tracker | None, on_epoch: OnEpoch
) -> Metrics:
    config, detector, output = setup.config, setup.detector, Path(str(setup.config.output))
    checkpoints = Checkpoints(output / "checkpoints", config.checkpoint.keep)
    facts: dict[str, Any] = {"world_size": context.world_size, "resumed_from_step": progress.step, "encoded_tokens": 0}
    _learn_wording(setup, context)
    if progress.step:
        with context.synced():
            detector.model.load_trained(checkpoints.weights(progress.name))
    for index in range(progress.phase, len(config.phases)):
        if index > progress.phase:
            progress = Progress(step=progress.step, phase=index)
        cache = None  # the last phase's must go before this one takes its memory
        if cache := begin_phase(setup, context, index):
            facts |= {"encoded_tokens": facts["encoded_tokens"] + cache.encoded_tokens, "features": cache.place}
        if not progress.finished:
            PhaseLoop(setup, context, progress, cache, checkpoints, tracker, on_epoch).run()
            gc.collect()  # DDP's hooks stay on the weights until its wrapper is gone
        with context.synced():
            detector.model.load_trained(checkpoints.weights(str(progress.best)))

    splits = [split for split in setup.scored_in(index) if split in setup.texts]
    findings = {split: find_together(detector, context, setup.texts[split], cache) for split in splits}
    facts |= {"steps": progress.step, "best_checkpoint": progress.best, "valid_score": progress.best_score}
    return context.on_main(lambda: finalize(setup, output, findings, facts, tracker))


def _learn_wording(setup: Setup, context: DistributedContext) -> None:
    detector, texts = setup.detector, setup.texts["train"]
    rows = len(setup.dataset.splits["train"])  # attacked copies come after these
    detector.wording = wording = context.on_main(lambda: Wording.fit(rows, texts.__getitem__, detector.is_machine))
    for head in detector.model.heads.values():
        head.wording = wording.of_window if wording else None


def begin_phase(setup: Setup, context: DistributedContext, index: int) -> FeatureCache | None:
    """Ready the encoder, or its cache."""
    config, encoder = setup.config, setup.detector.model.encoder
    phase, cache = config.phases[index], None
    if not config.caches(phase):
        leave_gpu(_in_memory(setup))
    torch.manual_seed(config.seed + index)  # a new adapter starts the same on every process
    embeds = phase.train == "all" or (phase.train == "lora" and config.encoder.lora.embeddings)
    with context.synced():
        encoder.tune(phase.train, phase.layers, setup.tokens_in_use if embeds else None)
    if config.caches(phase):
        cache = cache_builder(setup, context, index).build(phase.epochs)
    if cache is None:
        context.run_synced(encoder.loaded)
    return cache


def cache_builder(setup: Setup, context: DistributedContext, index: int) -> CacheBuilder:
    with context.synced():
        splits = [split for split in setup.scored_in(index) if split in setup.texts]
        scoring, scorers = setup.windows(*splits), []
        for split in splits:
            scorers.append(np.zeros(len(setup.texts[split]), int))
            for rank, share in enumerate(context.shard(setup.texts[split].lengths)):
                scorers[-1][share] = rank
        ranks, model = np.concatenate(scorers)[scoring.texts], setup.detector.model
        return CacheBuilder(model, setup.config, context, setup.training_windows, scoring, ranks, _in_memory(setup))


def _in_memory(setup: Setup) -> InMemory:
    return (setup.memo or Memo()).get("features", None, dict)
