"""The part of `cache.dir` that keeps what preparing a run works out from its data."""

import json
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout

import detectors
from detectors.cache_dir import make_private, section
from detectors.files import PARTIAL_PREFIX
from detectors.training.config import CacheConfig
from detectors.training.lazy import Lazy
from detectors.training.shelf import open_shelf, write_shelf

log = logging.getLogger(__name__)

_SPARE_BYTES = 2e9  # left on the disk for checkpoints and the export
_PATIENT_SECONDS = 2
_ALWAYS_RUN = ("records.py", "training/shelf.py", "training/shelves.py")
_LIBRARIES = ("confusable-homoglyphs", "numpy", "openpyxl", "pyarrow", "regex", "scikit-learn", "tokenizers")

Make = Callable[[], Iterable[bytes]]


class Shelves:
    """Any number of processes and runs may share the folder. One makes an entry while the others wait."""

    def __init__(self, config: CacheConfig, read_only: bool = False) -> None:
        self._config, self._read_only = config, read_only
        self._folder = section(config.dir, "texts")
        self._usable = config.enabled
        self._added = 0

    def get(self, kind: str, inputs: object, make: Make) -> Sequence[bytes]:
        """What `make` gave for inputs that print the same, with its warnings. Without inputs nothing is stored."""
        if self._usable and inputs is not None:
            path = self._folder / f"{kind}-{digest(inputs)}"
            try:
                if shelf := _reopened(path) if self._read_only else self._stored(path, make):
                    return Lazy(range(len(shelf) - 1), shelf.__getitem__)
            except (OSError, NotImplementedError) as error:  # the second: a file system without locks
                self._usable = False
                log.warning("Rows and tokens stay in memory, as %s cannot keep them: %s", self._folder, error)
        return list(make())

    def _stored(self, path: Path, make: Make) -> Sequence[bytes] | None:
        make_private(self._folder)
        with _locked(path):
            if shelf := _reopened(path):
                os.utime(path)
                return shelf
            for abandoned in self._folder.glob(f"{PARTIAL_PREFIX}*-{path.name}"):
                abandoned.unlink()
            free = shutil.disk_usage(self._folder).free
            write_shelf(path, _then_warnings(make), room(self._config, free, self._added))
            self._added += path.stat().st_size
            return open_shelf(path)


def room(config: CacheConfig, free: float, added: float = 0) -> float:
    """The bytes that may still be written under `cache.dir`, on a disk with so many `free`."""
    free = max(free - _SPARE_BYTES, 0)
    return free if config.max_gb is None else min(free, config.max_gb * 1e9 - added)


def digest(inputs: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(inputs).encode())


@cache
def logic(*patterns: str) -> str:
    """Changes with these source files and the libraries under them, so nobody has to remember to raise a version."""
    package = Path(detectors.__file__).parent
    files = sorted({path for pattern in (*patterns, *_ALWAYS_RUN) for path in package.glob(pattern)})
    return digest([sys.version_info[:3], *map(version, _LIBRARIES), *map(Path.read_bytes, files)])


def _locked(path: Path) -> AbstractContextManager[object]:
    lock = FileLock(path.with_suffix(".lock"), mode=0o600)
    try:
        return lock.acquire(_PATIENT_SECONDS)
    except Timeout:
        log.info("Waiting for another process, which is preparing the %s.", path.name.partition("-")[0])
        return lock.acquire()


def _reopened(path: Path) -> Sequence[bytes] | None:
    if shelf := open_shelf(path):
        for warning in json.loads(shelf[-1]):
            log.warning(warning)
    return shelf


def _then_warnings(make: Make) -> Iterator[bytes]:
    heard, logger = BufferingHandler(sys.maxsize), logging.getLogger("detectors")
    heard.setLevel(logging.WARNING)
    # Python prints a warning by itself only while there is no handler at all.
    handlers = [heard] if logger.hasHandlers() else [heard, logging.StreamHandler()]
    logger.handlers += handlers
    try:
        yield from make()
        yield json.dumps([record.getMessage() for record in heard.buffer]).encode()
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
