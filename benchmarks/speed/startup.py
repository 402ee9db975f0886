"""How soon a fresh process answers `--help` or a mistake in its settings. The slowest of each kind is reported."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.timing import python
from detectors.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
MISTAKES = [
    "train epoch=3",
    "train seed=abc",
    "train lang=de",
    "train heads.intervals.num_querys=3",
    "train -m heads.intervals.num_querys=3,4",
    "train data.path=missing.jsonl",
    "evaluate splt=test",
    "evaluate predictions=scores.jsonl data.path=missing.jsonl",
    "data check missing.jsonl",
]


def run(bench: Bench) -> Iterator[Row]:
    commands = [f"{command} --help" for command in ("", *COMMANDS)]
    helps = {line.strip(): partial(python, "-m", "detectors", *line.split()) for line in commands}
    helps |= {f"{script} --help": partial(python, ROOT / script, "--help") for script in ("train.py", "evaluate.py")}
    mistakes = MISTAKES[: bench.sized(len(MISTAKES))]
    errors = {line: partial(python, "-m", "detectors", *line.split(), status=2) for line in mistakes}
    for path, sides, limit in (("--help", helps, 1), ("a config error", errors, 3)):
        costs = bench.race(sides, warm_up=False)
        slowest = max(costs, key=lambda line: getattr(costs[line], bench.clock))
        yield Row(path, "", costs[slowest], limit=limit, note=f"the slowest of {len(costs)}: `{slowest}`")
