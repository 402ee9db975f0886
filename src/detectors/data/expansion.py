"""Limits on what a small file may become in memory."""

import re
from pathlib import Path

from detectors.data.config import MAX_VALUES
from detectors.data.problems import RowError
from detectors.errors import InputError

VALUE_BYTES = 16
CONTAINER_BYTES = 64
"""About what Python needs for a cell, and for a row, list or object, besides their text."""

_FREE_BYTES = 100_000_000
_RATIO = 250  # prose packs about 3 to 1, and many copies of each text some tens to 1
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class Allowance:
    """The bytes that a compressed file may still unpack to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # A pipe has no size to compare with.
        self.left = _FREE_BYTES + _RATIO * path.stat().st_size if path.is_file() else 1 << 62

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise InputError(
                f"{self._path} unpacks to more than the limit, which is {_FREE_BYTES // 10**6} MB plus {_RATIO} times "
                "its size. If it really holds that much, save it as .jsonl or .csv, uncompressed."
            )


def require_few_values(text: str) -> None:
    """Refuse JSON before it is parsed, when three characters such as `[],` would each become a list."""
    if len(text) > MAX_VALUES and _separators(text) > MAX_VALUES and _separators(_STRING.sub("", text)) > MAX_VALUES:
        raise RowError(f"it holds more than the limit of {MAX_VALUES:,} values")


def _separators(text: str) -> int:
    return sum(map(text.count, "[{,"))
