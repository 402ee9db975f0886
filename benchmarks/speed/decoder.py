"""One epoch of the interval decoder on cached features, beside a plain loop."""

from collections.abc import Iterator
from functools import partial

from benchmarks.baselines.detectors import PlainLoop
from benchmarks.speed.contest import Sample, tune, typical
from benchmarks.speed.harness import Bench, Row

HEADS = {
    "our default head, with its tagger": [],
    "the same head on both sides": [
        "heads.intervals.tagger_weight=0",
        "heads.intervals.mixing=attention",
        "heads.intervals.num_queries=20",
    ],
}


def run(bench: Bench) -> Iterator[Row]:
    for length in bench.lengths:
        sample = Sample(bench, "detect", length)
        variants = {note: sample.ours("task=detect", *overrides) for note, overrides in HEADS.items()}
        first = next(iter(variants.values()))
        plain = PlainLoop(first.setup)
        plain.begin(0)
        examples = typical(plain, bench.sized(128 if length == "short" else 32, 2))
        plain.hold(examples, partial(first.model.encoder, dtype=first.model.encoder.precision.cache_dtype))
        tune(bench, plain, examples, (2, 4, 8, 16, 32))
        sides = {note: sample.stages(ours)["train"] for note, ours in variants.items()}
        costs = bench.race(sides | {"plain": partial(plain.fit, examples)})
        # The same tokens on both sides, although the plain loop would cut long texts short.
        tokens = first.tokens("train") * sample.growth["train"]
        for note in HEADS:
            epochs = (costs[side].over(tokens) for side in (note, "plain"))
            yield Row("decoder epoch", length, *epochs, f"{plain.name}, batches of {plain.setting.rows}", 2, note=note)
