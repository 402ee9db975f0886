"""Catching a file that uses 1 for human, by what its other columns say of each text's author."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from detectors.data.names import FLAGS, LABELS, fold, spell
from detectors.data.problems import brief
from detectors.errors import InputError

ASKS_IF_HUMAN = re.compile("human|real|authentic|original|человек")
REMEDY = "Say which is meant: 'data.labels={1:human,0:ai}' or 'data.labels={0:human,1:ai}'."

_ASKS_IF_MACHINE = re.compile("((is|by)_)?(ai|machine|llm|generated|fake)(_(generated|written))?")
_AUTHOR_COLUMNS = re.compile("(model|generator|author|writer)(_(name|type))?|src|(written|generated)_by|автор")
_PEOPLE = re.compile("(.*_)?(humans?|students?)|human_(author|writer)|студент|ученик")
_GENERATORS = re.compile(
    r"(?<![a-z])((chat|giga)?gpt|llama|claude|gemini|gemma|mi[sx]tral|qwen|deepseek|davinci|cohere|bloomz?|gigachat"
    r"|yandexgpt|dolly|flan|(chat)?bot)(?![a-z])"
)
_PEOPLE_HINTS = re.compile(r"humans?(?![a-z])(?!_?(like|eval)).*|real|authentic")
_MACHINE_HINTS = re.compile(r"(.*_)?(ai|machine|llm)(_(?!learning).*)?|fake|synthetic")
NO_MODEL = ("none", "null", "nan", "na", "n/a", "unknown", "_")
_LONGEST_NAME = 80
_MOST = 0.8
_ROWS_SAMPLED = 1000  # of each label


def author_named(column: str, value: Any) -> str | None:
    """`human` or `ai`, if that is what a cell such as `author: gpt-4` or `is_human: true` says."""
    if isinstance(value, str | int | float) and (name := spell(value)) and len(name) <= _LONGEST_NAME:
        return _author_named(column, name)
    return None


@lru_cache(maxsize=4096)
def _author_named(column: str, name: str) -> str | None:
    column, name = fold(column), fold(name)
    if name in FLAGS:
        if _ASKS_IF_MACHINE.fullmatch(column):
            return FLAGS[name]
        asks_if_human = re.fullmatch(f"((is|by)_)?({ASKS_IF_HUMAN.pattern})(_(generated|written))?", column)
        return {"ai": "human", "human": "ai"}[FLAGS[name]] if asks_if_human else None
    if LABELS.get(name) in ("human", "ai"):
        return LABELS[name]
    person, machine = bool(_PEOPLE.fullmatch(name)), bool(_GENERATORS.search(name))
    return None if person == machine else "human" if person else "ai"


@lru_cache(maxsize=4096)
def _author_hinted(name: str, is_model: bool) -> str | None:
    """What a cell suggests, such as `human_reddit`, `fake` or any model's name. It counts only over a whole file."""
    if _PEOPLE_HINTS.fullmatch(name := fold(name)):
        return "human"
    return "ai" if _MACHINE_HINTS.fullmatch(name) or (is_model and name not in NO_MODEL) else None


def with_nested(row: dict[str, Any]) -> dict[str, Any]:
    """Its cells, and those of an object such as `meta`."""
    nested = (value for value in row.values() if isinstance(value, dict))
    return {str(key): cell for value in nested for key, cell in value.items()} | row


@lru_cache(maxsize=256)
def _author_columns(header: tuple[str, ...], model: str | None) -> list[str]:
    return [column for column in header if column == model or _AUTHOR_COLUMNS.fullmatch(fold(column))]


class Polarity:
    """The evidence in one file, from rows whose label is a 0 or a 1 that has been given its usual meaning."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._said: Counter[tuple[str, str, str]] = Counter()
        self._examples: dict[tuple[str, str], str] = {}
        self._named: set[tuple[str, str]] = set()
        """The columns and labels where a contradiction is more than a hint."""

    def add(self, row: dict[str, Any], roles: dict[str, str], label: str, origin: str) -> None:
        """Refuses at once a machine's text whose author is a person. A person's text may name its pair's model."""
        sampled = self._rows[label] < _ROWS_SAMPLED
        self._rows[label] += sampled
        authors = _author_columns(tuple(row), roles.get("model"))
        cells = with_nested(row) if sampled else {column: row[column] for column in authors}
        for column, value in cells.items():
            if column in (roles["label"], roles.get("text")):
                continue
            author = named = author_named(column, value)
            if not named and sampled and isinstance(value, str) and 0 < len(value.strip()) <= _LONGEST_NAME:
                author = _author_hinted(value, column == roles.get("model"))
            if not author:
                continue
            self._said[column, label, author] += sampled
            if author == label:
                continue
            if named:
                self._named.add((column, label))
            certain = column in authors and named == "human" and "student" not in fold(str(value))
            if certain or (column, label) not in self._examples:
                self._examples[column, label] = (
                    f"{origin}: {roles['label']} is {brief(row[roles['label']])}, which usually means {label}, "
                    f"but {column} is {brief(value)}."
                )
            if certain:
                raise InputError(f"{self._examples[column, label]} {REMEDY}")

    def finish(self) -> None:
        """Refuse if a column contradicts most rows of one label, and says otherwise of the rows of the other."""
        rows, said, examples, named = self._rows, self._said, self._examples, self._named
        self._rows, self._said, self._examples, self._named = Counter(), Counter(), {}, set()
        for (column, label), example in examples.items():
            other = "human" if label == "ai" else "ai"
            # A column that says the same of every row, such as `annotator: human`, may be about something else.
            differs = said[column, other, other] < rows[other] / 2
            alone = not rows[other] and (column, label) in named
            names_author = alone and "model" not in fold(column) and _AUTHOR_COLUMNS.fullmatch(fold(column))
            if said[column, label, other] >= _MOST * rows[label] and (differs or names_author):
                raise InputError(f"{example} {REMEDY}")
