"""Putting back letters that were swapped for look-alikes from another script."""

import string
import unicodedata
from functools import cache, lru_cache

import regex
from confusable_homoglyphs import categories, confusables

from detectors.text.plain import is_plain

_ALPHABETS = {
    "LATIN": string.ascii_letters,
    "CYRILLIC": "".join(map(chr, range(ord("А"), ord("я") + 1))),
}
_WORD = regex.compile(r"(\p{L}+)")
_STYLED_LETTER = regex.compile(r"[\p{L}&&[\p{dt=font}\p{dt=wide}]]", regex.VERSION1)
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)
_NOT_CYRILLIC = regex.compile(r"[\p{L}--\p{Cyrillic}]", regex.VERSION1)


def restore_letters(text: str) -> str:
    """Spell each disguised word in its own script, one letter for one.

    A word that mixes scripts is disguised. A word made only of look-alikes, such as the Russian `сор`,
    is respelled only in a text that shows that same disguise elsewhere.
    """
    if text.isascii() or is_plain(text):
        return text
    text = _STYLED_LETTER.sub(lambda letter: unicodedata.normalize("NFKC", letter[0])[0], text)
    if not (_NOT_LATIN.search(text) and _NOT_CYRILLIC.search(text)):
        return text
    pieces = _WORD.split(text)
    readings = [_read(word) for word in pieces[1::2]]
    swaps = {
        (foreign, script)
        for used, spellings in readings
        if len(used) > 1 and len(spellings) == 1
        for script in spellings
        for foreign in used - {script}
    }
    context = next((next(iter(spellings)) for _, spellings in readings if len(spellings) == 1), "")
    for index, (used, spellings) in enumerate(readings):
        if len(spellings) == 1 and used & spellings.keys():
            (context,) = spellings
        if context in spellings and (len(used) > 1 or all((foreign, context) in swaps for foreign in used)):
            pieces[2 * index + 1] = spellings[context]
    return "".join(pieces)


@lru_cache(maxsize=65536)
def _read(word: str) -> tuple[frozenset[str], dict[str, str]]:
    """The scripts that a word uses, and its spelling in each script that can write all of it."""
    scripts = [categories.alias(letter) for letter in word]
    spellings = {}
    for script in _ALPHABETS:
        twins = _twins(script)
        letters = [
            letter if own == script else twins.get(letter, "") for letter, own in zip(word, scripts, strict=True)
        ]
        if all(letters):
            spellings[script] = "".join(letters)
    return frozenset(scripts), spellings


@cache
def _twins(script: str) -> dict[str, str]:
    """For each letter that Unicode lists as confusable with one of `script`'s alphabet, that letter."""
    twins = {}
    for prototype in string.ascii_letters:
        glyphs = [prototype, *(entry["c"] for entry in confusables.confusables_data.get(prototype, []))]
        glyphs = [glyph for glyph in glyphs if len(glyph) == 1 and glyph.isalpha()]
        native = [glyph for glyph in glyphs if glyph in _ALPHABETS[script]]
        for glyph in glyphs if native else ():
            twins[glyph] = next((twin for twin in native if twin.isupper() == glyph.isupper()), native[0])
    return twins
