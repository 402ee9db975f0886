"""The Arrow tables in `cache.dir` that keep what a run works out from its data.

`datasets` would keep them too, but has no checksums, no private files and no way to fall back on memory.
"""

import errno
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path

import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout

from detectors.cache_dir import make_private, room
from detectors.files import PARTIAL_PREFIX, atomic, file_digest, remove

log = logging.getLogger(__name__)

_PATIENT_SECONDS = 2
_LIBRARIES = ("confusable-homoglyphs", "numpy", "openpyxl", "pyarrow", "regex", "scikit-learn", "tokenizers")
_TABLE, _NOTES = "table.arrow", "notes.json"


@dataclass
class Entry:
    table: pa.Table = None


@dataclass
class DatasetCache:
    """Any number of processes and runs may share the folder. One makes an entry while the others wait."""

    folder: Path | None = None
    """None keeps every table in memory."""
    max_gb: float | None = None
    read_only: bool = False
    latest: dict[str, tuple[str, pa.Table]] = field(default_factory=dict)
    """The last table of each kind, which a sweep hands from trial to trial."""
    _added: int = 0

    @contextmanager
    def entry(self, kind: str, inputs: object, store: bool = True) -> Iterator[Entry]:
        """Its table is the one kept for inputs that print the same. If it is None, set it, and it will be kept.

        The warnings that making it gave are kept with it. Nothing is kept for the inputs None.
        """
        key, entry = digest(inputs), Entry()
        if inputs is not None and self.latest.get(kind, ("",))[0] == key:
            yield Entry(self.latest[kind][1])
            return
        self.latest.pop(kind, None)
        path = self.folder / f"{kind}-{key}" if self.folder and store and inputs is not None else None
        with ExitStack() as stack:
            with self._falling_back():
                if path and not self.read_only:
                    make_private(path.parent)
                    stack.enter_context(_locked(path))
                entry.table = self._read(path) if path else None
            found, warnings = entry.table is not None, stack.enter_context(_heard_warnings())
            yield entry
            if path and self.folder and not (found or self.read_only):
                with self._falling_back():
                    entry.table = self._write(path, entry.table, [record.getMessage() for record in warnings])
        self.latest[kind] = key, entry.table

    def _read(self, path: Path) -> pa.Table | None:
        try:
            notes = json.loads((path / _NOTES).read_bytes())
            if notes["checksum"] != file_digest(path / _TABLE):
                return None
        except (FileNotFoundError, ValueError, KeyError):
            return None
        if not self.read_only:
            os.utime(path)
        for warning in notes["warnings"]:
            log.warning(warning)
        return _mapped(path)

    def _write(self, path: Path, table: pa.Table, warnings: list[str]) -> pa.Table:
        for damaged in (path, *path.parent.glob(f"{PARTIAL_PREFIX}*-{path.name}")):
            remove(damaged)
        if table.nbytes > room(shutil.disk_usage(path.parent).free, self.max_gb, self._added):
            raise OSError(errno.ENOSPC, "the disk or cache.max_gb leaves too little room")
        with atomic(path) as partial:
            make_private(partial)
            for name in (_TABLE, _NOTES):
                (partial / name).touch(0o600)
            with pa.ipc.new_file(str(partial / _TABLE), table.schema) as writer:
                writer.write_table(table)
            notes = {"checksum": file_digest(partial / _TABLE), "warnings": warnings}
            (partial / _NOTES).write_text(json.dumps(notes), encoding="utf-8")
        self._added += table.nbytes
        return _mapped(path)

    @contextmanager
    def _falling_back(self) -> Iterator[None]:
        try:
            yield
        except (OSError, NotImplementedError) as error:  # the second: a file system without locks
            log.warning("Rows and tokens stay in memory, as %s cannot keep them: %s", self.folder, error)
            self.folder = None


def digest(inputs: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(inputs).encode())


@cache
def code_version() -> str:
    """Changes with the source and the libraries under it, so nobody has to remember to raise a version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([sys.version_info[:3], *map(version, _LIBRARIES), *map(Path.read_bytes, files)])


def _mapped(path: Path) -> pa.Table:
    """It takes none of the process's own memory, and stays readable if the file is deleted."""
    return pa.ipc.open_file(pa.memory_map(str(path / _TABLE))).read_all()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_suffix(".lock"), mode=0o600)
    try:
        held = lock.acquire(_PATIENT_SECONDS)
    except Timeout:
        log.info("Waiting for another process, which is preparing the %s.", path.name.rpartition("-")[0])
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _heard_warnings() -> Iterator[list[logging.LogRecord]]:
    heard, logger = BufferingHandler(sys.maxsize), logging.getLogger("detectors")
    heard.setLevel(logging.WARNING)
    # Python prints a warning by itself only while there is no handler at all.
    handlers = [heard] if logger.hasHandlers() else [heard, logging.StreamHandler()]
    logger.handlers += handlers
    try:
        yield heard.buffer
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
