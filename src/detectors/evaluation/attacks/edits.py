"""An attack proposes edits; applying them is what keeps the intervals right."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

from detectors.records import Record, text_digest


class Edit(NamedTuple):
    """Put `text` in place of `[start, end)`, which is never empty. It belongs to whoever wrote what it replaces."""

    start: int
    end: int
    text: str


Attack = Callable[[Record, Random], Iterable[Edit]]
"""Yields disjoint edits, from left to right."""


def attack_record(record: Record, attack: Attack, seed: int) -> Record:
    """The attacked row, which depends on the seed and on this row alone."""
    return apply_edits(record, attack(record, Random(f"{seed}/{text_digest(record.text)}")))


def apply_edits(record: Record, edits: Iterable[Edit]) -> Record:
    """An edit is skipped if it crosses from one author to the other, or would erase all that one wrote there."""
    text = record.text
    borders = sorted({0, len(text), *(edge for span in record.spans or () for edge in span)})
    lengths = [end - start for start, end in pairwise(borders)]
    parts, copied = [], 0
    for start, end, replacement in edits:
        run = bisect_right(borders, start) - 1
        length = lengths[run] + len(replacement) - (end - start)
        if end <= borders[run + 1] and length > 0:
            parts += [text[copied:start], replacement]
            lengths[run], copied = length, end
    moved = dict(zip(borders, accumulate(lengths, initial=0), strict=True))
    spans = record.spans and tuple((moved[start], moved[end]) for start, end in record.spans)
    return replace(record, text="".join(parts) + text[copied:], spans=spans)
