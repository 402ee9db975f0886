"""Reading, checking and tokenising a corpus. `--scale 15` gives the 600,000 rows that the limit is set for."""

import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import torch

from benchmarks.speed.harness import Bench, Row
from detectors.data.names import SPLITS
from detectors.encoder.source import Source
from detectors.training.build import SweepState, prepare
from detectors.training.config import RunConfig, load_config

ROWS = {"train": 32_000, "valid": 4_000, "test": 4_000}
FULL_SIZE = 600_000
NEW_WORDS = 0.04


def run(bench: Bench) -> Iterator[Row]:
    sizes = {split: bench.sized(count, 40) for split, count in ROWS.items()}
    data = bench.corpus(**{split: spliced(bench.rows("classify", split), split, sizes[split]) for split in SPLITS})
    cache = bench.folder()
    config = load_config(["task=classify", "lang=all", *bench.encoder, f"data.path={data}", f"cache.dir={cache}"])
    source = Source.resolve(config.encoder)  # loading the tokenizer is timed on neither side
    source.windower  # noqa: B018

    def cold() -> int:
        shutil.rmtree(cache)
        return ours(config, source)

    datasets.disable_progress_bars()
    costs = bench.race({"ours": cold, "baseline": lambda: mapped(data, bench.folder(), source)}, warm_up=False)
    warm = bench.race({"ours": partial(ours, config, source)}, warm_up=False)["ours"]
    rows = sum(sizes.values())
    path = f"reading, checking and tokenising {rows:,} rows"
    baseline = replace(costs["baseline"], tokens=costs["ours"].tokens)
    yield Row(f"{path}, cold", "all", costs["ours"], baseline, "datasets.load_dataset and map, batch 1000", target=1)
    yield Row(f"{path}, warm", "all", warm, limit=5 if rows >= FULL_SIZE else None)


def ours(config: RunConfig, source: Source) -> int:
    """All that a run does with its data before the first step."""
    setup = prepare(config, torch.device("cpu"), sweep=SweepState({repr(config.encoder): source}))
    assert setup.texts["train"].fingerprint
    return int(setup.training_windows.lengths.sum() + setup.windows("valid", "test").lengths.sum())


def mapped(data: Path, cache: Path, source: Source) -> int:
    """It checks and cleans nothing, keeps no offsets and drops what lies past the first window."""
    tokenizer, window = source.tokenizer, source.config.window
    files = {split: str(data / f"{split}.jsonl") for split in SPLITS}
    rows = datasets.load_dataset("json", data_files=files, cache_dir=str(cache))
    for split, part in rows.items():
        part.map(
            lambda batch: tokenizer(batch["text"], truncation=True, max_length=window),
            batched=True,
            remove_columns=["text"],
            new_fingerprint=split,  # spares it from pickling the tokenizer
        )
    shutil.rmtree(cache)
    return 0


def spliced(rows: list[dict[str, Any]], split: str, count: int) -> Iterator[dict[str, Any]]:
    """Halves of real texts in pairs. Some words are made new, since a larger corpus has a larger vocabulary."""
    rng = random.Random(0)
    alike: dict[str, list[list[str]]] = {}
    for row in rows:
        alike.setdefault(row["lang"], []).append(row["text"].split(" "))
    for number in range(count):
        row = rows[number % len(rows)]
        first, second = row["text"].split(" "), rng.choice(alike[row["lang"]])
        words = first[: len(first) // 2] + second[len(second) // 2 :]
        for index in rng.sample(range(len(words)), round(NEW_WORDS * len(words))):
            words[index] += rng.choice(words)[:3]
        yield row | {"id": f"{split}-{number}", "text": " ".join(words)}
