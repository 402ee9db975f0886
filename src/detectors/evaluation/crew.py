"""The processes that share an evaluation's scoring."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Value = TypeVar("Value")


class Crew(Protocol):
    """The part of `training.team.Team` that is needed here."""

    rank: int
    size: int
    device: Any

    def gather(self, value: Value) -> list[Value]: ...

    def together(self, work: Callable[[], Value]) -> Value: ...


class Alone:
    """One process, which needs no torch to measure a file of predictions."""

    rank, size = 0, 1
    device: Any = None

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def together(self, work: Callable[[], Value]) -> Value:
        return work()
