"""Removing marks that tell how a text was typed and not who wrote it.

Cleaning only deletes characters, and comes before pieces are joined, so no interval ever has to be moved.
"""

import re

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_INVISIBLE = re.compile("[\ufeff\u200b\x00\ud800-\udfff]")
_LINE_MARKS = re.compile(
    r"^[ \t]{0,8}(?:(?:[-*_] ?){3,}\r?$|={3,}\r?$|(?:(?:#{1,6}|>|[-*+•]|\d{1,2}[.)])[ \t]+)+)", re.MULTILINE
)
_INLINE_MARKS = [
    re.compile(r"!?\[([^\[\]\n]+)\]\((?:https?://|[/#])[^()\s]*\)"),
    re.compile(r"(?<![\w*])\*{1,3}(?=[^\s*])([^*\n]+)(?<=\S)\*{1,3}(?![\w*])"),
    # A single word between underscores is more often a name, such as __init__.
    re.compile(r"(?<!\w)__(?=[^\s_]+ )([^_\n]+)__(?!\w)"),
    re.compile(r"~~([^~\n]+)~~"),
    re.compile(r"(?<!`)`([^`\n]+)`(?!`)"),
]
_SPACE = re.compile(r"\s{2,}")


def strip_markdown(text: str) -> str:
    text = _LINE_MARKS.sub("", text)
    for marks in _INLINE_MARKS:
        text = marks.sub(r"\1", text)
    return text


def strip_thinking(text: str) -> str:
    return _THINKING.sub("", text)


def tidy_space(text: str) -> str:
    """Keep one character of each run of whitespace: its line break, if it has one."""
    return _SPACE.sub(lambda run: "\n" if "\n" in run[0] else run[0][0], _INVISIBLE.sub("", text)).strip()
