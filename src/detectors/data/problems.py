"""Rows that cannot be used, and how they are reported."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from detectors.errors import InputError

_ROWS_SHOWN = 100
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 3


@dataclass(frozen=True, slots=True)
class BadRow:
    id: str
    origin: str
    message: str


class RowError(ValueError):
    """What is wrong with a row, raised where its place in the file is not known."""


def brief(value: Any) -> str:
    """A value short enough for a message, with control characters escaped."""
    return _BRIEF.repr(value)


def refusal(rows: Sequence[BadRow]) -> InputError:
    lines = [f"  {row.origin}: {row.message}" for row in rows[:_ROWS_SHOWN]]
    if len(rows) > _ROWS_SHOWN:
        lines.append(f"  ... and {len(rows) - _ROWS_SHOWN:,} more; `detectors data check` lists them all.")
    count = "1 row is" if len(rows) == 1 else f"{len(rows):,} rows are"
    remedy = "Correct them, or set data.invalid=skip to have them left out and listed."
    return InputError("\n".join([f"{count} invalid:", *lines, remedy]))
