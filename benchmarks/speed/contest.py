"""Our training beside a baseline's: a few steps of each are timed in turn, and scaled up to the whole corpus."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from benchmarks.baselines.base import Baseline, Example, Setting
from benchmarks.speed.harness import Bench
from benchmarks.speed.ours import Ours, spread
from benchmarks.speed.quality import PhaseCost
from benchmarks.speed.timing import Cost, Work
from detectors.training.build import SweepState


class Sample:
    """The `test` rows of one length stand in for the `train` rows of that length, as nothing was tuned on them."""

    def __init__(self, bench: Bench, task: str, length: str) -> None:
        gc.collect()  # the last sample's models
        self.bench, self.state = bench, SweepState()
        train, valid, test = (bench.rows(task, split, length) for split in ("train", "valid", "test"))
        self.data = bench.corpus(train=test, valid=valid)
        self.rows = {"train": len(train), "valid": len(valid)}
        whole, timed = (sum(len(row["text"]) for row in rows) for rows in (train, test))
        self.growth = {"train": whole / timed, "valid": 1.0}

    def ours(self, *overrides: str) -> Ours:
        given = [*overrides, "lang=all", f"data.path={self.data}", *self.bench.encoder]
        return Ours(given, self.data.with_name(f"{self.data.name}-work"), self.state)

    def stages(self, ours: Ours, index: int = 0) -> dict[str, Work]:
        cached = ours.config.caches(ours.config.phases[index])
        return ours.stages(index, self.bench.sized(4 if cached else 2), self.bench.sized(2))

    def phase_cost(self, ours: Ours, costs: Mapping[str, Cost]) -> PhaseCost:
        whole = {
            stage: costs[stage].over(ours.tokens(split) * self.growth[split])
            for split in self.growth
            for stage in (split, f"encode {split}")
            if stage in costs
        }
        once = [cost for stage, cost in whole.items() if stage.startswith("encode")]
        return PhaseCost(replace(sum(once, Cost(0, 0)), tokens=0), whole["train"] + whole["valid"])

    def baseline_cost(self, baseline: Baseline, split: str, timed: Sequence[Example], cost: Cost) -> Cost:
        """One pass over a whole split. Padded to the window, a row costs the same however long it is."""
        tokens = sum(map(len, baseline.examples(split))) * self.growth[split]
        if baseline.pads_to_window:
            return replace(cost.times(self.rows[split] / len(timed)), tokens=tokens)
        return cost.over(tokens)

    def contest(
        self, ours: Ours, index: int, entrants: Mapping[Baseline, tuple[int, Sequence[int]]]
    ) -> list[PhaseCost]:
        """One phase of ours, then of each baseline. Each comes with the rows to time and the passes to try."""
        own, sides, timed = self.stages(ours, index), {}, {}
        for stage in ("train", "valid"):
            own[stage]()  # baselines are warmed up by their tuning
        for number, (baseline, (rows, passes)) in enumerate(entrants.items()):
            baseline.begin(index)
            train = typical(baseline, self.bench.sized(rows, 2))
            valid = alike(baseline.examples("valid"), min(len(train), 8))
            tune(self.bench, baseline, train, passes)
            timed[baseline] = train, valid
            sides |= {
                f"{number} train": lambda baseline=baseline, train=train: baseline.fit(train),
                f"{number} valid": lambda baseline=baseline, valid=valid: score(baseline, valid),
                f"{number} idle": baseline.start_and_stop,
            }
        costs = self.bench.race(own | sides, warm_up=False)
        results = [self.phase_cost(ours, costs)]
        for number, (baseline, (train, valid)) in enumerate(timed.items()):
            epoch = self.baseline_cost(baseline, "train", train, costs[f"{number} train"].less(costs[f"{number} idle"]))
            epoch += self.baseline_cost(baseline, "valid", valid, costs[f"{number} valid"])
            results.append(PhaseCost(Cost(0, 0), epoch))
        return results


def score(baseline: Baseline, examples: Sequence[Example]) -> int:
    baseline.score(examples)
    return sum(map(len, examples))


def typical(baseline: Baseline, count: int) -> list[Example]:
    """Training rows of the main head, as the baseline's batches would hold them."""
    examples = [example for example in baseline.examples("train") if example.head == baseline.setup.config.main]
    return alike(examples, count) if baseline.groups_by_length else spread(examples, count)


def alike(examples: Sequence[Example], count: int) -> list[Example]:
    """The rows nearest in length to that of the average token's row, as one batch of sorted rows would be."""
    lengths = [len(example) for example in examples]
    middle = np.average(lengths, weights=lengths)
    return sorted(examples, key=lambda example: abs(len(example) - middle))[:count]


def tune(bench: Bench, baseline: Baseline, examples: Sequence[Example], passes: Sequence[int]) -> None:
    """Leave the baseline with its fastest precision, and then with its fastest number of rows a pass."""

    def attempt(setting: Setting) -> int:
        baseline.use(setting)
        return baseline.fit(examples)

    fast = baseline.setup.model.encoder.precision.cache_dtype
    middle = passes[len(passes) // 2]
    formats = [Setting(middle, dtype) for dtype in dict.fromkeys([fast, torch.float32])]
    attempt(formats[0])
    speeds = bench.speeds(formats, attempt)
    dtype = max(speeds, key=speeds.get).dtype
    speeds |= bench.speeds(
        [Setting(rows, dtype) for rows in passes if rows != middle and rows <= len(examples)], attempt
    )
    baseline.use(max(speeds, key=speeds.get))
