"""A text and what is known about it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import xxhash

Span = tuple[int, int]
"""`[start, end)` in code points of the text exactly as the user gave it."""
_START, _END = itemgetter(0), itemgetter(1)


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
    return [
        (max(start, low), min(end, high))
        for start, end in spans
        for low, high in bounds[bisect_right(bounds, start, key=_END) : bisect_left(bounds, end, key=_START)]
        if low < high and start < end
    ]


def union(spans: Iterable[Span], join_touching: bool = True) -> list[Span]:
    """The same characters as sorted, disjoint intervals."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1] + join_touching:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def text_digest(text: str) -> int:
    """A 64-bit hash that ignores letter case and spacing. Seeds and stored files depend on it."""
    return xxhash.xxh3_64_intdigest(" ".join(text.casefold().split()).encode(errors="replace"))
