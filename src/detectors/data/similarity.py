"""Near-duplicates by MinHash, in time that grows in step with the text."""

import sys
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from detectors.text.batching import in_chunks
from detectors.text.cleaning import undisguised

NEAR = 0.7
"""Texts are near-duplicates if this share of their word trigrams is common to both (Jaccard, estimated)."""
RELATED = 0.25
"""From this share on, texts are not independent. Typos leave a copy about half; unrelated prose has next to none."""

_HASHES = 128
_CHUNK_CHARACTERS = 400_000
_PAIRS_AT_ONCE = 50_000


def near_duplicates(texts: Sequence[str], least: float = NEAR) -> list[tuple[int, int, float]]:
    """Pairs of positions, the earlier first, and their similarity, which is at least `least`.

    Case, spacing, punctuation and disguises do not count.
    A thousand copies give pairs enough to connect them, not all half million; they favour the earliest copy.
    """
    signatures, positions = _signatures(texts)
    count = len(positions)
    found: dict[int, float] = {}
    width, key = (4, np.uint64) if least >= NEAR else (2, np.uint32)  # either misses under 2% of the pairs at its limit
    for band in range(0, _HASHES, width):
        keys = np.ascontiguousarray(signatures[:, band : band + width]).view(key).ravel()
        order = np.argsort(keys, kind="stable")
        ordered = keys[order]
        repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
        firsts, previous = order[np.searchsorted(ordered, ordered[repeats])], order[repeats - 1]
        codes = np.unique(np.concatenate([firsts, previous]) * count + np.tile(order[repeats], 2))
        for start in range(0, len(codes), _PAIRS_AT_ONCE):
            some = codes[start : start + _PAIRS_AT_ONCE]
            shares = (signatures[some // count] == signatures[some % count]).mean(axis=1)
            found.update(zip(some[shares >= least].tolist(), shares[shares >= least].tolist(), strict=True))
    return [(positions[code // count], positions[code % count], found[code]) for code in sorted(found)]


def _signatures(texts: Sequence[str]) -> tuple[NDArray[np.uint16], list[int]]:
    """A row of hashes for each text that has a word, and those texts' positions."""
    signatures = np.empty((len(texts), _HASHES), np.uint16)
    positions: list[int] = []
    multipliers = _scramble(np.arange(1, _HASHES + 1, dtype=np.uint32)) | np.uint32(1)
    start = 0
    with tqdm(desc="Comparing texts", total=len(texts), unit=" rows", delay=2, leave=False) as bar:
        for chunk in in_chunks(texts, len, _CHUNK_CHARACTERS):
            trigrams, owners = _trigrams([undisguised(text) for text in chunk])
            firsts = np.flatnonzero(np.diff(owners, prepend=-1))
            rows = signatures[len(positions) : len(positions) + len(firsts)]
            for column, multiplier in enumerate(multipliers):
                # The low half of a minimum is still evenly spread.
                rows[:, column] = np.minimum.reduceat(trigrams * multiplier, firsts).astype(np.uint16)
            positions += (start + owners[firsts]).tolist()
            start += len(chunk)
            bar.update(len(chunk))
    return signatures[: len(positions)], positions


def _trigrams(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """A hash of each word with the two after it, and the text that it is in."""
    joined = " " + " ".join(texts)
    letters = _letter_values()[np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)]
    in_word = letters != 0
    starts = np.flatnonzero(in_word[1:] > in_word[:-1]) + 1
    owners = np.searchsorted(np.cumsum([len(text) + 1 for text in texts]), starts, side="right")
    # A sum ignores the order of letters, so the first is counted apart to tell most anagrams from each other.
    words = _scramble(np.add.reduceat(letters, starts, dtype=np.uint32) + _scramble(letters[starts]))
    trigrams = words.copy()
    for step in (1, 2):
        trigrams = _scramble(trigrams)
        trigrams[:-step] += words[step:] * (owners[step:] == owners[:-step])
    return _scramble(trigrams), owners


@cache
def _letter_values() -> NDArray[np.uint32]:
    """For each code point, a hash of its lower case if it is a letter or digit, and otherwise 0."""
    characters = np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1")
    letters = np.flatnonzero(np.strings.isalnum(characters))
    values = np.zeros(len(characters), np.uint32)
    values[letters] = _scramble(np.strings.lower(characters[letters]).astype("U1").view(np.uint32))
    return values


def _scramble(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """MurmurHash3's finaliser: a fixed one-to-one map that keeps only 0 at 0."""
    values = (values ^ (values >> 16)) * np.uint32(0x85EBCA6B)
    values = (values ^ (values >> 13)) * np.uint32(0xC2B2AE35)
    return np.bitwise_xor(values, values >> 16)
