"""What LLMTrace would take on 8 such GPUs, by arithmetic on the rates of one."""

from collections.abc import Iterator, Mapping
from typing import Any

GPUS = 8
ROWS = {"detect": (54_311, 11_443), "classify": (411_440, 86_696)}
"""Of `train` and `valid`, in both languages."""
MEAN_TOKENS = {"detect": 1024 / 3.1, "classify": 1024 / 5.0}
ASSUMPTIONS = (
    f"A projection, not a measurement. It assumes {GPUS} GPUs that each keep the measured rate; texts as long as the "
    f"stand-in corpus's, {MEAN_TOKENS['detect']:.0f} tokens on average for detection and {MEAN_TOKENS['classify']:.0f} "
    "for classification; a cache read as fast as from memory; every stated epoch run and validated; and no time for "
    "loading, checkpoints or the export. It does not say that the two sides reach the same quality."
)


def project(results: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """A line for each run whose parts were all measured."""

    def hours(name: str, task: str, split: int) -> float:
        result, rows = results[name], ROWS[task][split]
        share = rows / result["rows"] if result.get("rows") else rows * MEAN_TOKENS[task] / result["tokens"]
        return share * result["wall"] / GPUS / 3600

    runs = {
        "detector, ours": ("detect", "cache fill", "decoder step, ours", "decoder validation, ours"),
        "detector, published": ("detect", None, "detector step, published", "detector validation, published"),
        "classifier, ours": ("classify", None, "LoRA step, ours", "LoRA validation, ours"),
        "classifier, published": ("classify", None, "LoRA step, published", "LoRA validation, published"),
        "classifier, Trainer": ("classify", None, "LoRA step, Trainer", "LoRA validation, Trainer"),
    }
    for run, (task, fill, step, validation) in runs.items():
        if all(name in results for name in (fill, step, validation) if name):
            once = hours(fill, task, 0) + hours(fill, task, 1) if fill else 0.0
            epoch, epochs = hours(step, task, 0) + hours(validation, task, 1), results[step]["epochs"]
            filling = f"{60 * once:.3g} min to fill the cache + " if fill else ""
            yield f"{run}: {filling}{epochs} epochs of {60 * epoch:.3g} min = {60 * (once + epochs * epoch):,.1f} min"
