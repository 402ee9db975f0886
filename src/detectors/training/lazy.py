"""Sequences whose items are built when asked for, so that a corpus need not be held in memory."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar, overload

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """`build` is given one of `positions`. Asking twice gives equal items, not the same one."""

    def __init__(self, positions: range, build: Callable[[int], Item]) -> None:
        self._positions, self._build = positions, build

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Item]:
        return map(self._build, self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        chosen = self._positions[index]
        return list(map(self._build, chosen)) if isinstance(chosen, range) else self._build(chosen)


def joined(parts: Sequence[Sequence[Item]]) -> Sequence[Item]:
    firsts = [0, *accumulate(map(len, parts))]

    def build(index: int) -> Item:
        part = bisect_right(firsts, index) - 1
        return parts[part][index - firsts[part]]

    return parts[0] if len(parts) == 1 else Lazy(range(firsts[-1]), build)
