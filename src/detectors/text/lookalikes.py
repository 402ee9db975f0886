"""Putting back letters that were swapped for look-alikes from another script."""

import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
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
# Real writing has the odd word in two scripts, but not as many as this.
_DISGUISED_WORDS, _DISGUISED_SHARE = 5, 0.25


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
    choose = _chooser(pieces[1::2])
    context = next((next(iter(spellings)) for _, spellings in readings if len(spellings) == 1), "")
    for index, (used, spellings) in enumerate(readings):
        if len(spellings) == 1 and used & spellings.keys():
            (context,) = spellings
        if choose and len(spellings) == 2:
            pieces[2 * index + 1] = spellings[choose(pieces[2 * index + 1], context)]
        elif context in spellings and (len(used) > 1 or all((foreign, context) in swaps for foreign in used)):
            pieces[2 * index + 1] = spellings[context]
    return "".join(pieces)


def _chooser(words: Sequence[str]) -> Callable[[str, str], str] | None:
    """For a text that is disguised throughout: the script of a word that either script can spell.

    It is the text's own, unless the word has a letter which that script's words never show undisguised here.
    So in Russian whose every `е` has become Latin, a Cyrillic `еВау` was `eBay`.
    """
    certain = [(word, *pair) for word in words if len(spellings := _read(word)[1]) == 1 for pair in spellings.items()]
    disguised = Counter(script for word, script, spelling in certain if len(_read(word)[0]) > 1)
    if disguised.total() < max(_DISGUISED_WORDS, _DISGUISED_SHARE * len(words)):
        return None
    own, other = sorted(_ALPHABETS, key=lambda script: -disguised[script])
    pairs = {pair for word, script, spelling in certain if script == own for pair in zip(word, spelling, strict=True)}
    hidden, bare = ({meant for shown, meant in pairs if (shown == meant) is same} for same in (False, True))
    if hidden & bare:  # only some were swapped, so a bare one proves nothing
        hidden.clear()

    def out_of_place(letter: str) -> bool:
        return letter not in bare and own in _read(letter)[0] and (letter in hidden or letter not in _ALPHABETS[own])

    def choose(word: str, context: str) -> str:
        ends_a_name = context == other and word.isupper() and _read(word)[0] == {other}  # as in `iPhone X`
        return other if ends_a_name or any(map(out_of_place, word)) else own

    return choose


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
