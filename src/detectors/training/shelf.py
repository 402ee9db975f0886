"""A file of byte strings, any of which can be read alone.

It holds the strings, then each one's end and checksum, then their number and the checksum of that index.
"""

import errno
import os
import struct
import threading
import weakref
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from detectors.errors import InputError
from detectors.files import atomic
from detectors.training.lazy import Lazy

_PAIR = struct.Struct("=QQ")


def write_shelf(path: Path, items: Iterable[bytes], room: float) -> None:
    """The file is its owner's alone, and appears whole or not at all."""
    index, end = array("Q"), 0
    with atomic(path) as partial:
        partial.touch(0o600)
        with partial.open("wb", buffering=1 << 20) as file:
            for item in items:
                end += len(item)
                if end > room:
                    raise OSError(errno.ENOSPC, "the disk or cache.max_gb leaves too little room")
                file.write(item)
                index.extend((end, xxhash.xxh3_64_intdigest(item)))
            file.write(index)
            file.write(_PAIR.pack(len(index) // 2, xxhash.xxh3_64_intdigest(index)))


def open_shelf(path: Path) -> Sequence[bytes] | None:
    """None if it is missing or cut short. Once open, it stays readable even if the file is deleted."""
    try:
        file = path.open("rb", buffering=0)
    except FileNotFoundError:
        return None
    if (index := _index(file)) is None:
        file.close()
        return None
    turn = threading.Lock()

    def read(number: int) -> bytes:
        # Unlike a memory map, this leaves what was read out of the process's resident memory.
        start = index[2 * number - 2] if number else 0
        with turn:
            item = _read_at(file, start, index[2 * number] - start)
        if xxhash.xxh3_64_intdigest(item) != index[2 * number + 1]:
            with suppress(OSError):
                path.unlink()
            raise InputError(f"The cache file {path} was damaged and is now gone. Run again, with resume=true.")
        return item

    weakref.finalize(read, file.close)
    return Lazy(range(len(index) // 2), read)


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _index(file: BinaryIO) -> Sequence[int] | None:
    footer = file.seek(0, os.SEEK_END) - _PAIR.size
    if footer < 0:
        return None
    count, checksum = _PAIR.unpack(_read_at(file, footer, _PAIR.size))
    if (size := count * _PAIR.size) > footer:
        return None
    index = _read_at(file, footer - size, size)
    return memoryview(index).cast("Q") if xxhash.xxh3_64_intdigest(index) == checksum else None
