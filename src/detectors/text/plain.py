"""The characters of ordinary English and Russian, which need no closer look."""

import re

import numpy as np

_LATIN = "A-Za-zÀ-ÖØ-öø-ÿ"
_CYRILLIC = "Ѐ-џ"
_SIGNS = r"!-@\[-`{-~«»–—‘’“”„…№°"
PLAIN = _LATIN + _CYRILLIC + _SIGNS
"""The inside of a character class. None of them is blank, invisible, styled or an accent."""

_CHARACTERS = "".join(map(chr, range(ord("№") + 2)))


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)


def _table(members: str) -> np.ndarray:
    """Whether each code point is in a class. The last entry stands for all higher ones."""
    table = np.zeros(len(_CHARACTERS), dtype=bool)
    table[code_points("".join(re.findall(f"[{members}]", _CHARACTERS)))] = True
    return table


_IS_PLAIN = _table(PLAIN)
_LATIN_BIT, _CYRILLIC_BIT = np.uint8(1), np.uint8(2)
_SCRIPTS = ~_table(rf"{_CYRILLIC}{_SIGNS} \n") * _LATIN_BIT | ~_table(rf"{_LATIN}{_SIGNS} \n") * _CYRILLIC_BIT


def is_plain(text: str) -> bool:
    """Whether it holds only plain characters and blanks, and no Latin letter touches a Cyrillic one."""
    scripts = _SCRIPTS.take(code_points(text + " "), mode="clip")
    return not ((scripts[:-1] | scripts[1:]) == _LATIN_BIT | _CYRILLIC_BIT).any()


def plain_spaces(text: str) -> np.ndarray:
    """The positions of the spaces that stand between two plain characters."""
    codes = code_points(text)
    plain = _IS_PLAIN.take(codes, mode="clip")
    return ((codes[1:-1] == ord(" ")) & plain[:-2] & plain[2:]).nonzero()[0] + 1
