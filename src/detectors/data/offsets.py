"""Catching offsets that count something other than the characters of the text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from detectors.data.problems import BadRow, Mention, brief
from detectors.records import Record

# Letters and digits, in the scripts that put spaces between words.
_TWO_LETTERS = re.compile(r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\ua4cf\uf900-\U0010ffff]{2}")
# An offset at random cuts a word six times in ten, and a right one hardly ever.
_SUSPECT_SHARE = 0.25
_RANDOM_SHARE = 0.4
_ENOUGH_OFFSETS = 20
_UNKNOWN_CAUSE = "count from 1, include their last character, or were made for another version of the text"

Convert = Callable[[str, Sequence[int]], list[int] | None]


def _counting(pattern: str, units: Callable[[str], int]) -> Convert:
    """From offsets for which each match of `pattern` is `units` long."""

    def convert(text: str, edges: Sequence[int]) -> list[int]:
        matches = list(re.finditer(pattern, text))
        shifts = [0, *accumulate(units(match[0]) - len(match[0]) for match in matches)]
        starts = [match.start() + shift for match, shift in zip(matches, shifts, strict=False)]
        return [edge - shifts[bisect_left(starts, edge)] for edge in edges]

    return convert


def _from_words(text: str, edges: Sequence[int]) -> list[int] | None:
    starts = [*(word.start() for word in re.finditer(r"\S+", text)), len(text)]
    if len(starts) < 3:
        return list(edges)
    # A tokenizer that splits off punctuation finds some more words than spaces do.
    tokens = len(re.findall(r"\w+|[^\w\s]", text))
    return [starts[min(edge, len(starts) - 1)] for edge in edges] if edges[-1] <= tokens else None


_CAUSES: dict[str, Convert] = {
    r"were made for \n line ends, and the text has \r\n (CRLF)": _counting("\r\n", lambda _: 1),
    r"were made for \r\n (CRLF) line ends, and the text has \n": _counting("(?<!\r)\n", lambda _: 2),
    "count UTF-16 units, in which an emoji is two": _counting("[\U00010000-\U0010ffff]", lambda _: 2),
    "count UTF-8 bytes": _counting("[^\0-\x7f]", lambda letter: len(letter.encode(errors="replace"))),
    "count words or tokens": _from_words,
}


def miscounted(records: Sequence[Record], mention: Mention) -> Iterator[BadRow]:
    """The rows of one file whose offsets cut words, and would not if they were counted in another way.

    The file is judged as a whole: a model may well take over in the middle of a word, and a wrong offset may well
    fall between two.
    """
    edges = [[edge for span in record.spans or () for edge in span] for record in records]
    cuts = [[edge for edge in row if _cuts(record.text, edge)] for record, row in zip(records, edges, strict=True)]
    if not any(cuts):
        return
    inner = [sum(0 < edge < len(record.text) for edge in row) for record, row in zip(records, edges, strict=True)]
    explained = []
    for cause, convert in _CAUSES.items():
        converted = [convert(record.text, row) for record, row in zip(records, edges, strict=True)]
        if None in converted:
            continue
        moved = [index for index, row in enumerate(converted) if row != edges[index]]
        before, seen = sum(len(cuts[index]) for index in moved), sum(inner[index] for index in moved)
        after = sum(_cuts(records[index].text, edge) for index in moved for edge in converted[index] or ())
        rest_is_clean = sum(map(len, cuts)) - before <= _SUSPECT_SHARE * (sum(inner) - seen)
        if before and before >= _SUSPECT_SHARE * seen and after <= _SUSPECT_SHARE * before and rest_is_clean:
            explained.append((after - before, cause, moved))
    if not explained and sum(inner) >= _ENOUGH_OFFSETS and sum(map(len, cuts)) >= _RANDOM_SHARE * sum(inner):
        explained.append((0, _UNKNOWN_CAUSE, list(range(len(records)))))
    if not explained:
        first = next(index for index, row in enumerate(cuts) if row)
        mention(
            f"Offsets cut words in {sum(map(bool, cuts)):,} of {len(records):,} rows, as in {records[first].origin}: "
            f"{_shown(records[first].text, cuts[first][0])}. Were they made for another version of the text?"
        )
        return
    _, cause, moved = min(explained, key=lambda one: one[0])
    for index in moved:
        record = records[index]
        fault = f"as in {_shown(record.text, cuts[index][0])}" if cuts[index] else "in other rows of this file"
        remedy = "Count characters of the text as it is stored, or set data.check_offsets=false if they are right."
        yield BadRow(record.id, record.origin, f"offsets cut words, {fault}. It is likely that they {cause}. {remedy}")


def _cuts(text: str, edge: int) -> bool:
    """A capital after a small letter starts a word that was joined on without a space."""
    if edge < 1 or not _TWO_LETTERS.match(text, edge - 1):
        return False
    return not (text[edge - 1].islower() and text[edge].isupper())


def _shown(text: str, edge: int) -> str:
    return brief(f"{text[max(edge - 12, 0) : edge]}|{text[edge : edge + 12]}")
