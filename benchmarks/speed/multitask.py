"""Training three heads in two phases, beside Advacheck's way."""

from collections.abc import Iterator

from benchmarks.baselines.classifiers import Advacheck
from benchmarks.speed.contest import Sample
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.quality import Side, compare


def run(bench: Bench) -> Iterator[Row]:
    for length in bench.lengths:
        sample = Sample(bench, "classify", length)
        ours = sample.ours("task=pan_binary")
        advacheck = Advacheck(ours.setup)
        own, other = zip(
            *(sample.contest(ours, index, {advacheck: (16, (1, 4, 16))}) for index in range(2)), strict=True
        )
        sides = Side("multitask-ours", own, ours.epochs), Side("multitask-advacheck", other, advacheck.epochs)
        yield from compare("three heads", length, *sides, f"{advacheck.name}, {advacheck.setting}", 3, bench.curves)
