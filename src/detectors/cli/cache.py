"""`detectors cache`: what training keeps of your texts, and deleting it."""

import argparse
import time
from contextlib import suppress
from pathlib import Path

from detectors import cache_dir
from detectors.errors import InputError
from detectors.files import remove


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("detectors cache", description="Show or delete the cached texts and features.")
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--dir", type=Path, help="the runs' cache.dir (default: ~/.cache/detectors)")
    arguments = parser.parse_args(argv)
    folder = (arguments.dir or cache_dir.default_cache_dir()).expanduser()
    if arguments.dir and not folder.is_dir():
        raise InputError(f"--dir {folder} is not a folder.")
    cache_dir.tidy(folder)
    for name in cache_dir.SECTIONS:
        section = cache_dir.section(folder, name)
        print(f"{section}: {_contents(section)}")
        if arguments.action == "clear":
            try:
                remove(section)
            except OSError as error:
                raise InputError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    if arguments.action == "clear":
        print("All of that is deleted.")
    else:
        print(f"An entry expires after {cache_dir.EXPIRY_DAYS} days without use. `detectors cache clear` deletes all.")
    return 0


def _contents(section: Path) -> str:
    size, used = 0, []
    for path in section.rglob("*"):
        with suppress(FileNotFoundError):  # a run may be writing
            size += path.stat().st_size * path.is_file()
            used.append(path.stat().st_mtime)
    return (
        f"{size / 1e6:,.1f} MB, last used on {time.strftime('%Y-%m-%d', time.localtime(max(used)))}"
        if used
        else "empty"
    )
