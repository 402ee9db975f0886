"""`cache.dir`. All in it can give back users' texts, so it is private to its user and expires."""

import getpass
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from detectors.files import remove

EXPIRY_DAYS = 30
_SPARE_BYTES = 2e9  # left on the disk for checkpoints and the export
SECTIONS = ("texts", "features", "demo-corpus")


def default_cache_dir() -> Path:
    """The same as `conf/train.yaml` gives."""
    return Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "detectors").expanduser()


def section(cache_dir: str | Path, name: str) -> Path:
    """This user's folder for one of `SECTIONS`. Several users may share a `cache.dir`."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(cache_dir).expanduser() / (name if name == "demo-corpus" else f"{name}-{user}")


def make_private(folder: Path) -> None:
    """It fails on a folder that is someone else's."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def room(free: float, max_gb: float | None, added: float = 0) -> float:
    """The bytes that a run which has `added` so many may still write, on a disk with so many `free`."""
    free = max(free - _SPARE_BYTES, 0)
    return free if max_gb is None else min(free, max_gb * 1e9 - added)


def _entries(cache_dir: str | Path) -> Iterator[Path]:
    """Everything that is kept, in the units that expire. Using one sets its time of modification."""
    yield from section(cache_dir, "texts").glob("*")
    yield from section(cache_dir, "features").glob("*")
    yield section(cache_dir, "demo-corpus")


def tidy(cache_dir: str | Path) -> None:
    """Take in the features that release 0.3 left open to all users, and delete what no run has used for long."""
    for store in Path(cache_dir).expanduser().glob("features/v1-*"):
        with suppress(OSError):  # it is someone else's, or another process has moved it
            store.chmod(0o700)
            make_private(private := section(cache_dir, "features"))
            if (private / store.name).exists():
                remove(store)
            else:
                store.rename(private / store.name)
            store.parent.rmdir()
    for entry in list(_entries(cache_dir)):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > EXPIRY_DAYS * 86_400:
                remove(entry)
