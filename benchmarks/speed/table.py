"""Rows as JSON and as a Markdown table."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from benchmarks.speed.harness import Row

COLUMNS = ["path", "texts", "baseline", "ratio", "target", "met", "CPU s", "wall s", "tokens/s", "peak MB", "note"]
LEGEND = "A cell with two figures gives ours, then the baseline's. ~ marks a total extrapolated from timed steps."


def judged(row: Row, clock: str) -> dict[str, Any]:
    seconds = getattr(row.ours, clock)
    ratio = getattr(row.baseline, clock) / seconds if row.baseline else None
    checks = [ratio >= row.target] if row.target and ratio else []
    checks += [seconds < row.limit] if row.limit else []
    return asdict(row) | {"clock": clock, "ratio": ratio, "met": row.valid and all(checks) if checks else None}


def line(row: dict[str, Any]) -> str:
    sides = [side for side in (row["ours"], row["baseline"]) if side]
    marks = ["~" if side["extrapolated"] else "" for side in sides]
    targets = [f"{row['target']:g}x"] if row["target"] else []
    targets += [f"under {row['limit']:g} s"] if row["limit"] else []
    return cells(
        [
            row["path"],
            row["texts"],
            row["against"],
            f"{max(marks)}{figure(row['ratio'])}x" if row["ratio"] else "",
            ", ".join(targets),
            {True: "yes", False: "NO", None: ""}[row["met"]],
            *(
                " / ".join(mark + figure(side[clock]) for mark, side in zip(marks, sides, strict=True))
                for clock in ("cpu", "wall")
            ),
            " / ".join(f"{side['tokens'] / side[row['clock']]:,.0f}" for side in sides if side["tokens"]),
            " / ".join(f"{side['memory'] / 1e6:,.0f}" for side in sides),
            row["note"],
        ]
    )


def heading(columns: list[str]) -> str:
    return f"{cells(columns)}\n{cells(['---'] * len(columns))}"


def cells(values: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, values))} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
