"""Training a detector from a cold cache, beside the published recipe."""

from collections.abc import Iterator

from benchmarks.baselines.detectors import PublishedDetector
from benchmarks.speed.contest import Sample
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.quality import Side, compare


def run(bench: Bench) -> Iterator[Row]:
    for length in bench.lengths:
        sample = Sample(bench, "detect", length)
        ours = sample.ours("task=detect")
        published = PublishedDetector(ours.setup)
        own, other = sample.contest(ours, 0, {published: (4, (1, 2, 4))})
        sides = Side("detector-ours", [own], ours.epochs), Side("detector-published", [other], published.epochs)
        yield from compare("detector", length, *sides, f"{published.name}, {published.setting}", 50, bench.curves)
