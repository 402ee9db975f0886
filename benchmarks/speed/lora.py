"""Training a LoRA classifier, beside the published recipe and beside transformers' Trainer."""

from collections.abc import Iterator

from benchmarks.baselines.classifiers import PublishedLora, TrainerLora
from benchmarks.speed.contest import Sample
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.ours import LORA
from benchmarks.speed.quality import Side, compare


def run(bench: Bench) -> Iterator[Row]:
    for length in bench.lengths:
        sample = Sample(bench, "classify", length)
        ours = sample.ours(*LORA)
        published, trainer = PublishedLora(ours.setup), TrainerLora(ours.setup)
        rows = 32 if length == "short" else 8
        own, *others = sample.contest(
            ours, 0, {published: (4, (1, 2, 4)), trainer: (rows, (rows // 4, rows // 2, rows))}
        )
        default = sample.ours("task=classify")
        (plain,) = sample.contest(default, 0, {})
        sides = {
            "LoRA": Side("lora-ours", [own], ours.epochs),
            "default classifier": Side("classifier-ours", [plain], default.epochs),
        }
        for baseline, cost, curve, target in zip(
            (published, trainer), others, ("published", "trainer"), (4, 2), strict=True
        ):
            theirs, against = Side(f"lora-{curve}", [cost], baseline.epochs), f"{baseline.name}, {baseline.setting}"
            for path, side in sides.items():
                yield from compare(path, length, side, theirs, against, target, bench.curves)
