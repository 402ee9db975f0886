"""A sweep of 8 heads, which fills the cache once, beside 8 cold runs of ours, which each fill it."""

import itertools
from collections.abc import Iterator

from benchmarks.speed.contest import Sample
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.timing import Cost

GRIDS = {
    "detect": ("intervals", {"num_queries": (10, 20), "decoder_layers": (1, 2), "encoder_layers": (1, 2)}),
    "classify": ("authorship", {"architecture": ("linear", "mlp"), "pooling": ("mean", "last"), "dropout": (0.0, 0.1)}),
}


def run(bench: Bench) -> Iterator[Row]:
    for (task, (head, axes)), length in itertools.product(GRIDS.items(), bench.lengths):
        sample = Sample(bench, task, length)
        grid = itertools.product(*([f"heads.{head}.{key}={value}" for value in values] for key, values in axes.items()))
        trials = [sample.ours(f"task={task}", "phases=frozen", *overrides) for overrides in grid]
        stages = [ours.stages(0, bench.sized(2), bench.sized(2)) for ours in trials]
        sides = {stage: work for stage, work in stages[0].items() if stage.startswith("encode")}
        sides |= {(number, stage): own[stage] for number, own in enumerate(stages) for stage in ("train", "valid")}
        costs = bench.race(sides)
        phases = [
            sample.phase_cost(ours, costs | {stage: costs[number, stage] for stage in ("train", "valid")})
            for number, ours in enumerate(trials)
        ]
        (epochs,), fill = trials[0].epochs, phases[0].once
        training = sum((phase.epoch.times(epochs) for phase in phases), Cost(0, 0))
        sweep, cold = fill + training, fill.times(len(trials)) + training
        yield Row(
            f"sweep of 8 {head} heads", length, sweep, cold, "8 cold runs of ours", 2, note=f"{epochs} epochs each"
        )
