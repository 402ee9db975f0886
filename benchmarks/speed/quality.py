"""From the cost of an epoch to the cost of equal quality, by way of learning curves.

python -m benchmarks.speed.quality REPORT.json CURVES  applies curves to timings that were made earlier.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed import table
from benchmarks.speed.harness import Row
from benchmarks.speed.timing import Cost

TOLERANCE = 0.002
"""How far our best score may fall short of the baseline's and still count as equal."""


@dataclass(frozen=True)
class PhaseCost:
    once: Cost
    """Filling the cache."""
    epoch: Cost
    """With its validation."""


@dataclass(frozen=True)
class Side:
    curve: str
    """How the names of its curves' files start."""
    phases: Sequence[PhaseCost]
    epochs: Sequence[float]
    """Those that its recipe states."""

    def cost(self, epochs: Sequence[float]) -> Cost:
        spent = [
            phase.once + phase.epoch.times(count) for phase, count in zip(self.phases, epochs, strict=False) if count
        ]
        return sum(spent, Cost(0, 0))


def compare(
    path: str, texts: str, ours: Side, theirs: Side, against: str, target: float, curves: Path | None
) -> Iterator[Row]:
    """Only the row at equal quality is held to the target, and without curves there is none."""
    epoch = [sum((phase.epoch for phase in side.phases), Cost(0, 0)) for side in (ours, theirs)]
    yield Row(f"{path}, one epoch", texts, *epoch, against)
    details = {"path": path, "target": target, "sides": [asdict(ours), asdict(theirs)]}
    stated = [side.cost(side.epochs) for side in (ours, theirs)]
    note = f"epochs {_shown(ours.epochs)} / {_shown(theirs.epochs)}; quality not compared"
    yield Row(f"{path}, stated epochs", texts, *stated, against, note=note, details=details)
    if curves:
        yield from at_equal_quality(texts, against, details, curves)


def at_equal_quality(texts: str, against: str, details: dict[str, Any], folder: Path) -> Iterator[Row]:
    """Each side's cost of first reaching the best score that both reach. Of several curves, a side gets its best."""
    sides = [
        Side(side["curve"], [PhaseCost(Cost(**phase["once"]), Cost(**phase["epoch"])) for phase in side["phases"]], ())
        for side in details["sides"]
    ]
    found = [[json.loads(file.read_text()) for file in sorted(folder.glob(f"{side.curve}*.json"))] for side in sides]
    if not all(found):
        return
    curves = [max(own, key=_best) for own in found]
    ours, theirs = map(_best, curves)
    level = min(ours, theirs)
    epochs = [next(point["epochs"] for point in curve["points"] if point["score"] >= level) for curve in curves]
    note = f"{level:.3f} after epochs {' / '.join(map(_shown, epochs))}; best {ours:.3f} / {theirs:.3f}"
    note += "" if curves[1]["complete"] else "; the baseline's curve was cut short"
    costs = [side.cost(own) for side, own in zip(sides, epochs, strict=True)]
    path, equal = f"{details['path']}, to equal quality", ours >= theirs - TOLERANCE
    yield Row(path, texts, *costs, against, details["target"], note=note, valid=equal)


def _best(curve: dict[str, Any]) -> float:
    return max(point["score"] for point in curve["points"])


def _shown(epochs: Sequence[float]) -> str:
    return "+".join(f"{count:.3g}" for count in epochs)


if __name__ == "__main__":
    report, curves = map(Path, sys.argv[1:])
    print(table.heading(table.COLUMNS))
    for timed in json.loads(report.read_text())["rows"]:
        for row in (
            at_equal_quality(timed["texts"], timed["against"], timed["details"], curves) if timed["details"] else ()
        ):
            print(table.line(table.judged(row, timed["clock"])))
