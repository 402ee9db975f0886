"""From a file's label values to ours."""

import re
from collections.abc import Sequence
from typing import Any

from detectors.data.config import SourceConfig
from detectors.data.names import FLAGS, LABELS, fold, spell
from detectors.data.polarity import ASKS_IF_HUMAN, author_named
from detectors.data.problems import RowError, brief
from detectors.errors import InputError

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class AmbiguousLabel(InputError):
    """A label that puts the meaning of every other row in doubt, so that skipping its row is no remedy."""


class Labels:
    def __init__(self, config: SourceConfig) -> None:
        self._mapped = {_key(spell(value) or ""): _target(label) for value, label in config.labels.items()}
        # Once the user says that 1 is human, 0 must not keep its usual meaning.
        self._codes_are_mapped = any(map(_is_code, self._mapped))

    def read(self, value: Any, column: str) -> str | None:
        """`human`, `ai` or `mixed` for a usual spelling, None for an empty cell, otherwise the value as it is."""
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list | dict):
            raise RowError(
                f"{column} is {brief(value)}, not one label. Name the label's column with data.columns.label."
            )
        name = spell(value)
        if name is None:
            return None
        key = _key(name)
        if key in self._mapped or "*" in self._mapped:
            return self._mapped[key if key in self._mapped else "*"]
        if not _is_code(key):
            return LABELS.get(key, name)
        if key not in FLAGS or self._codes_are_mapped or ASKS_IF_HUMAN.search(fold(column)):
            raise AmbiguousLabel(
                f"{column} is {brief(value)}, whose meaning is not known. Say what every value means, as in "
                "'data.labels={0:human,1:ai,2:mixed}', or choose the dataset's preset with data=NAME."
            )
        return FLAGS[key]

    def is_assumed(self, value: Any) -> bool:
        """Whether a value is a 0 or a 1 that nothing but custom gives a meaning."""
        key = _key(spell(value) or "")
        return key in FLAGS and key not in self._mapped and "*" not in self._mapped

    def is_mapped(self, value: Any) -> bool:
        return _key(spell(value) or "") in self._mapped

    def reads_as_numbers(self, names: Sequence[str]) -> bool:
        """Whether classes that are stored as numbers, with these names, keep their numbers."""
        if self._mapped:
            return self._codes_are_mapped
        if len(names) != 2:
            return False
        first, second = (author_named("", name) or author_named(name, True) for name in names)
        return first != "ai" and second != "human" and "mixed" not in (LABELS.get(fold(name)) for name in names)


def _key(name: str) -> str:
    # A spreadsheet turns 1 into 1.0; folding would turn -1 into _1.
    return re.sub(r"[.,]0+$", "", name) if name[-1:].isdigit() and _NUMBER.fullmatch(name) else fold(name)


def _is_code(key: str) -> bool:
    return key in FLAGS or (key[-1:].isdigit() and bool(_NUMBER.fullmatch(key)))


def _target(label: Any) -> str | None:
    name = spell(label)
    return LABELS.get(fold(name), name) if name else None
