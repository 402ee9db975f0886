"""What one trial of a sweep leaves for the next."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    """Each slot keeps only its latest value, so a sweep needs no more memory than a run."""

    def __init__(self) -> None:
        self._slots: dict[str, tuple[str, Any]] = {}

    def get(self, slot: str, inputs: object, make: Callable[[], Value]) -> Value:
        """`make()`, unless the slot holds what it gave for inputs that print the same."""
        key = repr(inputs)
        if slot not in self._slots or self._slots[slot][0] != key:
            self._slots.pop(slot, None)
            self._slots[slot] = key, make()
        return self._slots[slot][1]
