"""Markdown for the cards of exports and corpora."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!]|(?<![^\W_])_|_(?![^\W_])")


def literal(value: object) -> str:
    """A value from the user's data, which must not become markup."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(literal, line))} |" for line in lines)
