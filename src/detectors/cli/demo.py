"""What `experiment=demo` does before and after training."""

import os
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from detectors.cache_dir import make_private, section
from detectors.cli.marking import marked
from detectors.corpus.demo import build_demo_corpus
from detectors.data.dataset import load_dataset
from detectors.inference.detector import Detector
from detectors.training.config import RunConfig


def build_corpus(config: RunConfig) -> None:
    folder = section(config.cache.dir, "demo-corpus")
    if Path(config.data.path or "").expanduser().parent == folder:
        build_demo_corpus(folder)
        with suppress(PermissionError):  # another user built it
            make_private(folder)
            os.utime(folder)


def show_example(config: RunConfig, output: Path, console: Console | None = None) -> None:
    """Print the held-out mixed text that the export is surest of, beside the truth."""
    records = load_dataset(config.data, config.languages, ["test"]).splits["test"]
    mixed = [record for record in records if record.fields.get("label") == "mixed"] or records
    pairs = zip(mixed, Detector.load(output / "export").stream(mixed), strict=True)
    record, prediction = max(pairs, key=lambda pair: (pair[1].label == "mixed", pair[1].score))
    console = console or Console(highlight=False)
    console.print(
        f"\n[bold]The held-out mixed text with the highest score[/] ({prediction.score:.2f}, {prediction.label})"
    )
    console.print("\n[bold]Machine-written, says the detector:[/]", marked(record.text, prediction.ai_char_intervals))
    console.print("\n[bold]Machine-written, in truth:[/]", marked(record.text, record.spans or ()))
