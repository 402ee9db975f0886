"""Tokenising texts and cutting them into overlapping windows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from detectors.batch import Window
from detectors.errors import InputError
from detectors.records import Record
from detectors.text.cleaning import Cleaned, clean

# The tokenizer needs hundreds of bytes a character, so it is fed a bounded amount at a time.
_PIECE_CHARACTERS = 50_000
_CALL_CHARACTERS = 500_000
_COUNTED_WORDS = 100
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])


@dataclass(frozen=True, slots=True, eq=False)
class Tokenized:
    """A whole text without special tokens. `starts` and `ends` are as in `Window`."""

    record: Record
    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    words: int
    """Counted only as far as is needed to tell a short text."""


class Windower:
    """Cuts texts into windows of at most `window` tokens, of which neighbours share the fraction `overlap`."""

    def __init__(self, tokenizer: Any, window: int, overlap: float, undisguise: bool) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The tokenizer of {tokenizer.name_or_path} gives no offsets. It needs a tokenizer.json.")
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        self.opening, self.closing = _special_tokens(tokenizer)
        self._controls = np.array([*self.opening, *self.closing], dtype=np.int32)
        self._unknown = tokenizer.unk_token_id
        self._undisguise = undisguise
        self.size = window
        self.capacity = window - len(self._controls)
        self._shared = int(self.capacity * overlap)

    def tokenize(self, records: Sequence[Record]) -> list[Tokenized]:
        cleaned = [clean(record.text, self._undisguise) for record in records]
        parts: list[list[np.ndarray]] = [[np.empty((0, 3), dtype=np.int32)] for _ in records]
        for call in _calls(cleaned):
            encodings = self._backend.encode_batch([piece for _, _, piece in call], add_special_tokens=False)
            for (row, start, piece), encoding in zip(call, encodings, strict=True):
                offsets = _trimmed(np.array(encoding.offsets, dtype=np.int64).reshape(-1, 2), piece)
                tokens = np.column_stack([self._as_text(encoding.ids), cleaned[row].origins[offsets + start]])
                parts[row].append(tokens.astype(np.int32))
        tables = (np.concatenate(part).T for part in parts)
        return [
            Tokenized(record, ids, starts, ends, text.count_words(_COUNTED_WORDS))
            for record, text, (ids, starts, ends) in zip(records, cleaned, tables, strict=True)
        ]

    def cut(self, text: Tokenized) -> list[Window]:
        """The fewest windows that cover the text, all of one size."""
        total = len(text.ids)
        count = max(1, math.ceil((total - self._shared) / (self.capacity - self._shared)))
        if count == 1:
            return [self.window(text, 0, total)]
        size = math.ceil((total + (count - 1) * self._shared) / count)
        firsts = [index * (total - size) // (count - 1) for index in range(count)]
        seams = [int(text.starts[(left + size + right) // 2]) for left, right in pairwise(firsts)]
        zones = pairwise([0, *seams, len(text.record.text)])
        return [self.window(text, first, first + size, zone) for first, zone in zip(firsts, zones, strict=True)]

    def window(self, text: Tokenized, first: int, last: int, zone: tuple[int, int] | None = None) -> Window:
        """Tokens `[first, last)` of a text, between the special tokens."""
        low = int(text.starts[first]) if first else 0
        high = int(text.ends[last - 1]) if last < len(text.ids) else len(text.record.text)
        starts, ends = text.starts[first:last], text.ends[first:last]
        head, tail = (starts[0], ends[-1]) if last > first else (high, low)

        def framed(opening: Sequence[int], body: np.ndarray, closing: Sequence[int]) -> np.ndarray:
            return np.concatenate([opening, body, closing], dtype=np.int32)

        before, after = len(self.opening), len(self.closing)
        return Window(
            text.record,
            framed(self.opening, text.ids[first:last], self.closing),
            framed([head] * before, starts, [max(high, starts.max(initial=0))] * after),
            framed([ends.min(initial=low)] * before, ends, [tail] * after),
            extent=(low, max(low, high)),
            zone=zone or (low, max(low, high)),
        )

    def _as_text(self, ids: list[int]) -> np.ndarray:
        """Unigram vocabularies hold `</s>` as an ordinary piece, so a literal one could still end the text."""
        array = np.array(ids, dtype=np.int32)
        if self._unknown is not None:
            array[(array[:, None] == self._controls).any(1)] = self._unknown
        return array


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The tokens before and after each window. A causal model's tokenizer adds too few to pool from."""
    probe = tokenizer("a", return_special_tokens_mask=True)
    ids, special = probe["input_ids"], probe["special_tokens_mask"]
    opening, closing = ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
    spare = [tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id]
    begin, end = (next((token for token in order if token is not None), None) for order in (spare, spare[1:]))
    if (not opening and begin is None) or (not closing and end is None):
        raise InputError(f"The tokenizer of {tokenizer.name_or_path} has no token to mark the ends of a text.")
    return opening or [begin], closing or [end]


def _calls(texts: Sequence[Cleaned]) -> Iterator[list[tuple[int, int, str]]]:
    """Groups of (row, start, piece of its text), cut before a space where there is one."""
    call, size = [], 0
    for row, text in enumerate(cleaned.text for cleaned in texts):
        start = 0
        while start < len(text):
            end = start + _PIECE_CHARACTERS
            if end < len(text) and (space := text.rfind(" ", end - 1000, end)) > 0:
                end = space
            call.append((row, start, text[start:end]))
            size += len(call[-1][2])
            start = end
            if size >= _CALL_CHARACTERS:
                yield call
                call, size = [], 0
    yield call


def _trimmed(offsets: np.ndarray, text: str) -> np.ndarray:
    """Move each start forward and each end back over white space, which some tokenizers count into a word."""
    codes = np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32)
    solid = np.flatnonzero(~_IS_SPACE.take(codes, mode="clip"))
    starts = np.append(solid, len(text))[np.searchsorted(solid, offsets[:, 0])]
    ends = np.append(0, solid + 1)[np.searchsorted(solid, offsets[:, 1])]
    return np.stack([starts, ends], axis=1)
