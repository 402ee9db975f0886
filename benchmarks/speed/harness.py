"""What a path is given, and what it gives back. A path is a module here with `run(bench) -> Iterator[Row]`."""

import gzip
import json
import random
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.timing import Cost, Work, measure, race
from detectors.files import write_jsonl

WORDS = {"short": range(100), "long": range(250, 10**9), "all": range(10**9)}


@dataclass(frozen=True)
class Row:
    path: str
    texts: str
    """A key of `WORDS`, or empty."""
    ours: Cost
    baseline: Cost | None = None
    against: str = ""
    """What the baseline is, with the batch size that was chosen for it."""
    target: float | None = None
    """The least ratio of the baseline's time to ours."""
    limit: float | None = None
    """The most seconds that ours may take."""
    note: str = ""
    valid: bool = True
    """False if a condition of the target failed, such as equal quality. The note says which."""
    details: dict[str, Any] | None = None
    """Saved, but not shown."""


@dataclass
class Bench:
    data: Path
    """Holds `classify/` and `detect/`, each with `train`, `valid` and `test` in LLMTrace's layout."""
    scratch: Path
    """Removed at the end."""
    encoder: list[str] = field(default_factory=lambda: ["encoder=minilm-multi"])
    """The overrides that choose the encoder, and any others that the user gave."""
    exports: Mapping[str, Path] = field(default_factory=dict)
    """Trained exports, under `classify` and `detect`."""
    curves: Path | None = None
    lengths: tuple[str, ...] = ("short", "long")
    scale: float = 1.0
    rounds: int = 3
    clock: str = "cpu"
    """The field of `Cost` that ratios and limits are read from."""

    def sized(self, count: int, least: int = 1) -> int:
        """An amount of work, grown or shrunk by `--scale`."""
        return max(least, round(count * self.scale))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def rows(self, task: str, split: str, length: str = "all") -> list[dict[str, Any]]:
        """A split's rows of that length, in a fixed random order."""
        (path,) = (self.data / task).glob(f"{split}.jsonl*")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            rows = [row for row in map(json.loads, file) if len(row["text"].split()) in WORDS[length]]
        random.Random(0).shuffle(rows)
        return rows

    def corpus(self, **splits: Iterable[Mapping[str, Any]]) -> Path:
        """A new folder with these splits."""
        folder = self.folder()
        for split, rows in splits.items():
            write_jsonl(folder / f"{split}.jsonl", rows)
        return folder

    def race(self, sides: Mapping[str, Work], warm_up: bool = True) -> dict[str, Cost]:
        return race(sides, self.rounds, warm_up)

    def fastest(self, choices: Iterable[Any], work: Callable[[Any], int]) -> Any:
        """The choice, such as a baseline's batch size, at which `work` handles the most tokens a second."""
        choices = list(choices)
        work(choices[0])
        speeds = self.speeds(choices, work)
        return max(speeds, key=speeds.get)

    def speeds(self, choices: Iterable[Any], work: Callable[[Any], int]) -> dict[Any, float]:
        costs = {choice: measure(partial(work, choice)) for choice in choices}
        return {choice: max(cost.tokens, 1) / getattr(cost, self.clock) for choice, cost in costs.items()}
