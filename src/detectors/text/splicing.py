"""A new mixed text from two annotated ones, by taking runs of sentences from each in turn."""

from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np
import regex

from detectors.batch import Window
from detectors.records import Record, Span

_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Quotation_Mark}\p{Pe}]*(?!\S)|[。！？]")
_MOST_CHANGES = 4


@dataclass(frozen=True)
class Splice:
    window: Window
    """Its record has spans and no other labels."""
    positions: np.ndarray
    """Where each of its tokens is in the two windows laid end to end."""


def splice(first: Window, second: Window, longest: int, rng: np.random.Generator) -> Splice | None:
    """At most `longest` tokens, or None if the runs that were drawn hold nothing. Each run keeps its place."""
    sources = [(first, _breaks(first), 0), (second, _breaks(second), len(first))]
    opening, closing = sources[0][1][0], len(first) - sources[0][1][-1]
    room = longest - opening - closing
    places = [0.0, *np.sort(rng.random(rng.integers(1, _MOST_CHANGES, endpoint=True))), 1.0]
    text, parts = "", []
    spans: list[Span] = []
    for (window, breaks, offset), shares in zip(cycle(sources), pairwise(places)):
        begin, end = (breaks[round(share * (len(breaks) - 1))] for share in shares)
        end = min(end, begin + room)
        if end <= begin or (low := int(window.starts[begin])) >= (high := int(window.ends[end - 1])):
            continue
        room -= end - begin
        shift = len(text) - low
        text += window.record.text[low:high] + " "
        for start, stop in ((max(a, low) + shift, min(b, high) + shift) for a, b in window.spans or ()):
            if start < stop:
                joins = spans and not text[spans[-1][1] : start].strip()
                spans.append((spans.pop()[0] if joins else start, stop))
        offsets = (side[begin:end].clip(low, high) + shift for side in (window.starts, window.ends))
        parts.append(np.stack([np.arange(begin, end) + offset, *offsets]))
    if not parts:
        return None
    size = len(text) - 1

    def special(tokens: np.ndarray, at: int) -> np.ndarray:
        return np.stack([tokens, *np.full((2, len(tokens)), at)])

    framed = [special(np.arange(opening), 0), *parts, special(np.arange(len(first) - closing, len(first)), size)]
    positions, starts, ends = np.concatenate(framed, axis=1)
    record = Record(f"{first.record.id}+{second.record.id}", text[:size], tuple(spans))
    ids = np.concatenate([first.ids, second.ids])[positions]
    return Splice(Window(record, ids, starts, ends, (0, size), (0, size)), positions)


def _breaks(window: Window) -> list[int]:
    """The token positions between sentences, with those before the first word and after the last."""
    solid = np.flatnonzero(window.starts < window.ends)
    low, high = (solid[0], solid[-1] + 1) if len(solid) else (1, len(window) - 1)
    stops = [match.end() for match in _SENTENCE_END.finditer(window.record.text, *window.extent)]
    return np.unique([low, *np.searchsorted(window.starts, stops).clip(low, high), high]).tolist()
