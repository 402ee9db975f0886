"""The texts and the other fields in a row's cells."""

import ast
import json
import re
import sys
from contextlib import suppress
from typing import Any

from detectors.data.config import MAX_CHARACTERS, MAX_NESTING
from detectors.data.expansion import require_few_values
from detectors.data.names import COLUMNS, INTERVAL_COLUMNS, language, spell
from detectors.data.problems import RowError, brief

_CATEGORIES = ("lang", "data_type", "model", "prompt_type", "topic_id", "source", "split")
_CONSUMED = ("text", "id", "sentence_labels", *INTERVAL_COLUMNS)
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
# NumPy writes no commas between the items, and Python would read those as one string.
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING}),?\s*+)*+\]")


def texts_in(value: Any) -> list[Any] | None:
    """The items of a list, or of one that JSON, Python or NumPy wrote into a cell. None for any other value."""
    if isinstance(value, list):
        return value
    if isinstance(value, str) and _STRINGS.fullmatch(value):
        with suppress(ValueError):
            require_few_values(value)
            return list(json.loads(value))
        with suppress(ValueError, SyntaxError):
            require_few_values(value)
            return [ast.literal_eval(item) for item in re.findall(_STRING, value)]
    return None


def text_of(value: Any, column: str) -> str:
    if not isinstance(value, str) and value is not None:
        hint = f" If it lists several texts, set 'data.texts={{{column}:LABEL}}'." if isinstance(value, list) else ""
        raise RowError(f"{column} is {brief(value)}, not a string.{hint}")
    if not value or value.isspace():
        raise RowError(f"{column} is empty: {brief(value)}.")
    if len(value) > MAX_CHARACTERS:
        raise RowError(f"{column} has {len(value):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return value


def fields_of(row: dict[str, Any], roles: dict[str, str]) -> dict[str, Any]:
    fields = {}
    consumed = [roles[role] for role in _CONSUMED if role in roles]
    for name, value in row.items():
        if isinstance(value, list | dict):
            _require_shallow(value, name)
        if name not in consumed:
            # A column that has one of our names but was told not to play that part must not be taken for it.
            key = f"original_{name}" if name in COLUMNS and roles.get(name) != name else name
            fields[sys.intern(key)] = None if value == "" or value != value else value
    if "id" in roles and spell(row[roles["id"]]):
        fields["id"] = row[roles["id"]]  # A submission gives a number back as a number.
    for role in _CATEGORIES:
        if role in roles:
            category = spell(row[roles[role]])
            # Otherwise every row would hold its own copy of each category.
            fields[role] = category and sys.intern(language(category) if role == "lang" else category)
    return fields


def _require_shallow(value: Any, column: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, list | dict)]):
            return
    raise RowError(f"{column} is nested more than {MAX_NESTING} levels deep.")
