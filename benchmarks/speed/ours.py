"""The stages of our own training, each as work that can be timed on a few of a real run's batches."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.timing import Work
from detectors.batch import Window
from detectors.distributed import DistributedContext
from detectors.inference.scoring import scoring_tokens
from detectors.text.batching import scoring_batches
from detectors.training.build import SweepState
from detectors.training.checkpoint import TrainState
from detectors.training.config import load_config
from detectors.training.features.cache import CacheBuilder, FeatureCache
from detectors.training.fit import begin_phase, set_up
from detectors.training.loop import PhaseLoop
from detectors.training.optim import Optimizer
from detectors.training.parallel import Unwrapped
from detectors.training.validation import calibrate_and_measure, score_together

CONTEXT = DistributedContext()
LORA = ["task=classify", "phases=lora", "preset.tuned.epochs=3"]
"""The run that is timed must be the one whose curve is drawn."""


def spread(items: Sequence[Any], count: int, key: Callable[[Any], float] = len) -> list[Any]:
    """`count` items at even quantiles of `key`, in a fixed random order."""
    ranked, count = sorted(items, key=key), min(count, len(items))
    return [ranked[int((rank + 0.5) * len(ranked) / count)] for rank in np.random.default_rng(0).permutation(count)]


class Ours:
    def __init__(self, overrides: Sequence[str], folder: Path, state: SweepState | None = None) -> None:
        self.folder = folder
        self.setup = set_up(load_config([*overrides, f"cache.dir={folder / 'cache'}"]), CONTEXT, state)
        self.config, self.model = self.setup.config, self.setup.model
        self.epochs = [phase.epochs for phase in self.config.phases]
        for phase in self.config.phases:
            phase.epochs = 10**6  # else batches would shrink to suit the sample
        self.model.encoder.release = lambda: None  # loading weights is left out on both sides

    def tokens(self, split: str) -> int:
        if split != "train":
            return int(self.setup.windows(split).lengths.sum())
        if not self.config.phases[-1].crop:
            return int(self.setup.training_windows.lengths.sum())
        windower = self.model.encoder.source.windower
        return int(
            (self.setup.texts["train"].lengths.clip(max=windower.capacity) + windower.size - windower.capacity).sum()
        )

    def stages(self, index: int, steps: int, batches: int) -> dict[str, Work]:
        """A phase's `train` and `valid`, and `encode train` and `encode valid` if it has a cache."""
        phase, setup = self.config.phases[index], self.setup
        if not self.config.caches(phase):
            begin_phase(setup, CONTEXT, index)
        loop = PhaseLoop(setup, CONTEXT, TrainState(phase=index), None, None, None, None)
        plan = spread(
            loop.first_epoch,
            steps,
            lambda step: min(loop.loader.rows.lengths[step[0]], self.model.encoder.source.windower.size),
        )
        drawn = list(loop.loader.steps(plan, 0))
        valid = setup.texts["valid"]
        texts = valid.select(self.batches(range(len(valid)), batches, lambda number: valid.lengths[number] + 2))
        scored = [window for text in texts for window in self.model.encoder.source.windower.cut(text)]
        stages, filled = {}, None
        if self.config.caches(phase):
            read = [window for step in drawn for batch in step.batches for window in batch.windows]
            filled = self.fill(read, scored, self.config.cache.dir)[0]
            loop.loader.cache = loop.cache = filled
            fresh = self.batches(setup.training_windows, batches)
            stages = {"encode train": lambda: self.fill(fresh, [])[1], "encode valid": lambda: self.fill([], scored)[1]}
        loop.loader.batch_indices = lambda epoch: plan
        loop.parallel, loop.optimizer = Unwrapped(self.model, CONTEXT), Optimizer(self.model, phase)
        loop.saved_at, loop.first_step = np.inf, 1

        def train() -> int:
            loop.progress.position = loop.progress.step = 0
            loop._train_epoch(lambda: None)
            return sum(step.tokens for step in drawn)

        def validate() -> int:
            outputs = score_together(setup.detector(), CONTEXT, texts, filled)
            calibrate_and_measure(setup.detector(), texts, outputs)
            return sum(map(len, scored))

        return stages | {"train": train, "valid": validate}

    def batches(self, items: Sequence[Any], count: int, size: Callable[[Any], int] = len) -> list[Any]:
        """What `count` of the batches hold into which scoring cuts `items`."""
        sizes = list(map(size, items))
        plan = spread(scoring_batches(sizes, scoring_tokens(self.model)), count, lambda batch: sizes[batch[0]])
        return [items[index] for batch in plan for index in batch]

    def fill(self, training: Sequence[Window], scoring: Sequence[Window], folder: str = "") -> tuple[FeatureCache, int]:
        """Encode into `folder`, or else into a cold cache."""
        config = replace(self.config.cache, dir=folder or tempfile.mkdtemp(dir=self.folder), features="disk")
        windows = _Listed(training), _Listed(scoring), np.zeros(len(scoring), int)
        filled = CacheBuilder(self.model, replace(self.config, cache=config), CONTEXT, *windows, {}).build(1)
        if filled is None:
            raise RuntimeError(f"{config.dir} has no room for the cache.")
        return filled, filled.encoded_tokens


class _Listed(list[Window]):
    """Any windows, with the columns that a cache is planned from."""

    def __init__(self, windows: Sequence[Window]) -> None:
        super().__init__(windows)
        self.keys, self.lengths = np.array([one.key for one in self], "V16"), np.array(list(map(len, self)), int)
