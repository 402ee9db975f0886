"""A text and what is known about it."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import xxhash

Span = tuple[int, int]
"""`[start, end)` in code points of the text exactly as the user gave it."""


@dataclass(frozen=True, slots=True)
class Record:
    """One row of a dataset.

    `spans` are the machine-written intervals, sorted and disjoint. `None` means not annotated;
    `()` means written by a person. `fields` holds every other column, under LLMTrace's names
    where one applies. `origin` says where the row came from, such as `train.jsonl, row 7`.
    """

    id: str
    text: str
    spans: tuple[Span, ...] | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    origin: str = ""


def within(spans: Sequence[Span], bounds: Sequence[Span]) -> list[Span]:
    """The parts of `spans` that lie in `bounds`, which are sorted and disjoint."""
    starts, ends = zip(*bounds, strict=True) if bounds else ((), ())
    return [
        (max(start, low), min(end, high))
        for start, end in spans
        for low, high in bounds[bisect_right(ends, start) : bisect_left(starts, end)]
        if low < high
    ]


def text_digest(text: str) -> int:
    """A 64-bit hash that ignores letter case and spacing. Seeds and stored files depend on it."""
    return xxhash.xxh3_64_intdigest(" ".join(text.casefold().split()).encode(errors="replace"))
