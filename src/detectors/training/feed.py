"""What each step trains on. It is a function of seed, phase, epoch and position, never of the processes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from detectors.batch import Features, Window
from detectors.heads.base import Head
from detectors.model import Batch
from detectors.text.batching import group_by_tokens
from detectors.text.windows import Tokenized, Windower
from detectors.training.phase import Crop, Phase
from detectors.training.texts import Examples

# A batch size meant for a large corpus would give a small one too few steps to learn from, so it shrinks.
_ENOUGH_STEPS = 200
_SMALLEST_BATCH = 2048
_POOL_BATCHES = 64  # rows are sorted by length within pools of this many batches, to keep the order random


@dataclass(frozen=True)
class Step:
    """One process's part of an optimiser step."""

    batches: list[Batch]
    counts: list[float]
    """Each head's, over these batches."""
    tokens: int
    """Over all processes."""


@dataclass
class Feed:
    phase: Phase
    seed: tuple[int, ...]
    rows: Examples[Window] | Examples[Tokenized]
    """Windows, or whole texts if the phase crops."""
    weights: Mapping[str, float]
    """How often an epoch shows each dataset's rows."""
    heads: Mapping[str, Head]
    windower: Windower
    cached: Callable[[Sequence[Window]], Features] | None
    micro_tokens: int
    rank: int
    size: int

    def __post_init__(self) -> None:
        self._lengths = self.rows.lengths.clip(1, self.windower.size).tolist()
        weights = np.array(list(self.weights.values()))[self.rows.datasets]
        self._datasets = {weight: np.flatnonzero(weights == weight) for weight in dict.fromkeys(weights.tolist())}

    def plan(self, epoch: int) -> list[list[int]]:
        """The rows of each of an epoch's steps."""
        rng = np.random.default_rng([*self.seed, 0, epoch])
        drawn = [
            np.resize(rng.permutation(rows), max(1, round(weight * len(rows))))
            for weight, rows in self._datasets.items()
        ]
        order = rng.permutation(np.concatenate(drawn)).tolist()
        if rows := self.phase.batch_rows:
            return [order[start : start + rows] for start in range(0, len(order), rows)]
        tokens = self.phase.epochs * sum(self._lengths[index] for index in order)
        budget = min(self.phase.batch_tokens, max(tokens // _ENOUGH_STEPS, _SMALLEST_BATCH))
        pool = max(1, int(_POOL_BATCHES * budget / np.mean(self._lengths)))
        steps = []
        for start in range(0, len(order), pool):
            by_length = sorted(order[start : start + pool], key=lambda index: -self._lengths[index])
            steps += group_by_tokens(by_length, self._lengths, budget)
        return [steps[index] for index in rng.permutation(len(steps))]

    def steps(self, plan: Sequence[list[int]], first: int) -> Iterator[Step]:
        """The steps numbered from `first`. Each is read while the one before it trains."""
        with ThreadPoolExecutor(1) as reader:
            coming = None
            for number, rows in enumerate(plan, first):
                ready, coming = coming, reader.submit(self.step, number, rows)
                if ready:
                    yield ready.result()
            if coming:
                yield coming.result()

    def step(self, number: int, rows: list[int]) -> Step:
        rngs = [np.random.default_rng([*self.seed, 1, number, row]) for row in rows]
        windows = [self._window(self.rows[row], rng) for row, rng in zip(rows, rngs, strict=True)]
        shares = divide([len(window) for window in windows], self.size, self.micro_tokens)
        batches = []
        for indices in shares[self.rank]:
            # A process with no rows still has to join in; it runs the shortest window with no target.
            chosen = [windows[index] for index in indices] or [min(windows, key=len)]
            targets = {
                name: [head.target(windows[index], rngs[index]) for index in indices] or [None]
                for name, head in self.heads.items()
            }
            batches.append(Batch(chosen, targets, self.cached(chosen) if self.cached else None))
        counts = [
            sum(head.count(target) for batch in batches for target in batch.targets[name] if target is not None)
            for name, head in self.heads.items()
        ]
        return Step(batches, counts, sum(map(len, windows)))

    def _window(self, row: Window | Tokenized, rng: np.random.Generator) -> Window:
        if isinstance(row, Window):
            return row
        assert self.phase.crop is not None
        return self.windower.window(row, *draw_crop(row, self.phase.crop, self.windower.capacity, rng))


def divide(lengths: Sequence[int], processes: int, micro_tokens: int) -> list[list[list[int]]]:
    """Each process's batches of row indices: as many for every process, and about as many tokens."""
    shares: list[list[int]] = [[] for _ in range(processes)]
    loads = np.zeros(processes)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        lightest = int(loads.argmin())
        shares[lightest].append(index)
        loads[lightest] += lengths[index]
    batches = [group_by_tokens(share, lengths, micro_tokens) for share in shares]
    most = max(map(len, batches))
    return [own + [[]] * (most - len(own)) for own in batches]


def draw_crop(text: Tokenized, crop: Crop, capacity: int, rng: np.random.Generator) -> tuple[int, int]:
    total = min(len(text.ids), crop.within_tokens)
    length = min(total, capacity)
    probability = crop.mixed_probability if text.record.fields.get("label") == "mixed" else crop.probability
    if length > crop.min_tokens and rng.random() < probability:
        length = int(rng.integers(crop.min_tokens, length, endpoint=True))
    first = int(rng.integers(0, total - length, endpoint=True))
    return first, first + length
