"""Undoing cheap disguises while keeping the way back to the original offsets."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import regex

from detectors.text.lookalikes import restore_letters

_BLANKS = r"\s\u2800\u3164\uffa0"  # the last three draw nothing but are not white space to Unicode
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1f\x7f"
_IRREGULAR = regex.compile(
    rf"(?P<gap>[{_BLANKS}{_INVISIBLE}]{{2,}}|(?![ \n])[{_BLANKS}{_INVISIBLE}])"
    rf"|\p{{L}}(?:(?![{_INVISIBLE}])\p{{Mn}})+"
)
_BLANK = regex.compile(f"[{_BLANKS}]")
_LINE_BREAK = regex.compile(r"[\n\r\x85\u2028\u2029]")
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
_COUNTED_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,4}|\w+")


@dataclass(frozen=True)
class Cleaned:
    text: str
    origins: np.ndarray
    """For each position of `text`, its end included, the position in the original."""

    def count_words(self, limit: int) -> int:
        """Words, up to `limit`, counting scripts without spaces by their characters."""
        return _COUNTED_WORD.subn("", self.text[: 200 * limit], count=limit)[1]


def clean(text: str, undisguise: bool = True) -> Cleaned:
    """The text that the encoder reads.

    Undisguising drops invisible characters, turns each run of blanks into one space or line break,
    composes accents and restores look-alike letters.
    """
    text = _SURROGATE.sub("\ufffd", text)  # a lone surrogate crashes the tokenizer
    if not undisguise:
        return Cleaned(text, np.arange(len(text) + 1))
    kept = np.ones(len(text) + 1, dtype=bool)

    def regular(match: regex.Match[str]) -> str:
        if match["gap"]:
            replacement = "\n" if _LINE_BREAK.search(match[0]) else " " if _BLANK.search(match[0]) else ""
        else:
            replacement = min(match[0], unicodedata.normalize("NFC", match[0]), key=len)
        kept[match.start() + len(replacement) : match.end()] = False
        return replacement

    spaced = _IRREGULAR.sub(regular, text)
    body = spaced.strip()
    start = len(spaced) - len(spaced.lstrip())
    return Cleaned(restore_letters(body), np.flatnonzero(kept)[start : start + len(body) + 1])
