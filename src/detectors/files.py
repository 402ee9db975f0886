"""Writing files and folders so that a kill or a full disk never leaves half of one."""

import errno
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from detectors.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a free path at which to write a file or folder; it becomes `target` once whole and on disk.

    An existing file is replaced. An existing folder is not, unless it is empty.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{target.name}")
    try:
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _flush(path)
        if target.is_dir() and partial.is_dir():
            target.rmdir()  # Windows renames onto no folder, not even an empty one
        partial.replace(target)
        _flush(target.parent)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Around the parsing of a file that this library wrote: whatever goes wrong, the file is damaged."""
    try:
        yield
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is damaged ({reason}). {remedy}") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def require_unused(folder: Path, remedy: str = "Choose another folder.") -> None:
    """Refuse to write where something is stored already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. {remedy}")


def follow_umask(folder: Path) -> None:
    """Give every file the mode of a newly made one. safetensors makes its files for their owner alone."""
    probe = folder / f"{PARTIAL_PREFIX}mode"  # reading the umask would change it, for every thread
    probe.touch()
    mode = stat.S_IMODE(probe.stat().st_mode)
    probe.unlink()
    for path in folder.rglob("*"):
        if path.is_file() and stat.S_IMODE(path.stat().st_mode) != mode:
            path.chmod(mode)


def _flush(path: Path) -> None:
    """Windows syncs only files that are open for writing, and some network disks sync no folder."""
    try:
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
