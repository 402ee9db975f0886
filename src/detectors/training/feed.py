"""What each step trains on. It is a function of seed, phase, epoch and position, never of the processes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from detectors.batch import Features, Window
from detectors.heads.base import Head
from detectors.model import Batch
from detectors.text.batching import group_by_tokens
from detectors.text.splicing import Splice, splice
from detectors.text.windows import Tokenized, Windower
from detectors.training.phase import Crop, Phase
from detectors.training.texts import Examples

# A batch size meant for a large corpus would give a small one too few steps to learn from, so it shrinks.
_ENOUGH_STEPS = 200
_SMALLEST_BATCH = 2048
_POOL_BATCHES = 64  # rows are sorted by length within pools of this many batches, to keep the order random
_PARTNERS = 64  # a row is spliced with one of this many, those of its kind that are nearest in length
_KIND = ("dataset", "lang", "data_type")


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

    def steps(self, plan: Sequence[list[int]], first: int, epoch: int) -> Iterator[Step]:
        """The steps numbered from `first`. Each is read while the one before it trains."""
        with ThreadPoolExecutor(1) as reader:
            coming = None
            for number, rows in enumerate(plan, first):
                ready, coming = coming, reader.submit(self.step, number, rows, epoch)
                if ready:
                    yield ready.result()
            if coming:
                yield coming.result()

    def step(self, number: int, rows: list[int], epoch: int = 0) -> Step:
        rngs = [np.random.default_rng([*self.seed, 1, number, row]) for row in rows]
        windows = [self._window(self.rows[row], rng) for row, rng in zip(rows, rngs, strict=True)]
        lengths = [len(window) for window in windows]
        splicing = self.phase.splice and epoch < round(self.phase.splice_until * self.phase.epochs)
        batches = []
        for indices in divide(lengths, self.size, self.micro_tokens)[self.rank]:
            drawn = [splicing and self._splice(rows[at], windows[at], max(lengths), rngs[at]) for at in indices]
            splices = {place: pair for place, pair in enumerate(drawn) if pair}
            # A process with no rows still has to join in; it runs the shortest window with no target.
            chosen = [windows[index] for index in indices] or [min(windows, key=len)]
            shown = [splices[place][1].window if place in splices else window for place, window in enumerate(chosen)]
            targets = {
                name: [
                    head.target(shown[place], rngs[index]) if head.learns_from_splices or place not in splices else None
                    for place, index in enumerate(indices)
                ]
                or [None]
                for name, head in self.heads.items()
            }
            read = [*chosen, *(partner for partner, _ in splices.values())]
            layout = _layout(chosen, splices, max(map(len, read))) if splices else None
            batches.append(Batch(read, targets, self.cached(read) if self.cached else None, layout))
        counts = [
            sum(head.count(target) for batch in batches for target in batch.targets[name] if target is not None)
            for name, head in self.heads.items()
        ]
        return Step(batches, counts, sum(lengths))

    def _splice(self, row: int, window: Window, longest: int, rng: np.random.Generator) -> tuple[Window, Splice] | None:
        """A partner for the row and their splice, if it is the row's turn."""
        order, bounds = self._partners
        low, high = bounds[row]
        if low == high or rng.random() >= self.phase.splice:
            return None
        partner = self._window(self.rows[order[rng.integers(low, high)]], rng)
        spliced = splice(window, partner, longest, rng)
        return spliced and (partner, spliced)

    @cached_property
    def _partners(self) -> tuple[list[int], np.ndarray]:
        """The annotated rows by kind and length, and for each row the range of them that it may be spliced with."""
        kinds: dict[str, list[int]] = {}
        if any(head.learns_from_splices for head in self.heads.values()):
            for index, row in enumerate(self.rows):
                if row.record.spans is not None:
                    kinds.setdefault(repr([row.record.fields.get(name) for name in _KIND]), []).append(index)
        order: list[int] = []
        bounds = np.zeros((len(self.rows), 2), dtype=np.int64)
        for rows in kinds.values():
            rows.sort(key=self._lengths.__getitem__)
            span = min(_PARTNERS, len(rows))
            lows = len(order) + (np.arange(len(rows)) - span // 2).clip(0, len(rows) - span)
            bounds[rows] = np.stack([lows, lows + span], axis=1)
            order += rows
        return order, bounds

    def _window(self, row: Window | Tokenized, rng: np.random.Generator) -> Window:
        if isinstance(row, Window):
            return row
        assert self.phase.crop is not None
        return self.windower.window(row, *draw_crop(row, self.phase.crop, self.windower.capacity, rng))


def _layout(windows: Sequence[Window], splices: Mapping[int, tuple[Window, Splice]], width: int) -> Tensor:
    """Where each row's tokens are in a batch `width` wide, which holds `windows` and then the splices' partners."""
    rows = [place * width + np.arange(len(window)) for place, window in enumerate(windows)]
    for partner_row, (place, (partner, spliced)) in enumerate(splices.items(), len(windows)):
        rows[place] = np.concatenate([rows[place], partner_row * width + np.arange(len(partner))])[spliced.positions]
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True, padding_value=-1)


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
