"""Training a LoRA classifier, beside the published recipe and beside transformers' Trainer."""

from collections.abc import Iterator

from benchmarks.baselines.classifiers import PublishedLora, TrainerLora
from benchmarks.speed.contest import Sample
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.quality import Side, compare


def run(bench: Bench) -> Iterator[Row]:
    for length in bench.lengths:
        sample = Sample(bench, "classify", length)
        ours = sample.ours("task=classify", "phases=lora")
        published, trainer = PublishedLora(ours.setup), TrainerLora(ours.setup)
        rows = 32 if length == "short" else 8
        own, *others = sample.contest(
            ours, 0, {published: (4, (1, 2, 4)), trainer: (rows, (rows // 4, rows // 2, rows))}
        )
        for baseline, cost, curve, target in zip(
            (published, trainer), others, ("published", "trainer"), (4, 2), strict=True
        ):
            sides = Side("lora-ours", [own], ours.epochs), Side(f"lora-{curve}", [cost], baseline.epochs)
            yield from compare("LoRA", length, *sides, f"{baseline.name}, {baseline.setting}", target, bench.curves)
