"""Finding a dataset's files, and the split that each belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path

from detectors.data.config import SourceConfig
from detectors.data.formats import TABLE_FORMATS, TEXT_FORMATS, format_of
from detectors.data.names import splits_mentioned
from detectors.errors import InputError

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Location:
    root: Path
    files: dict[str | None, list[Path]]
    """By split. Files whose names give none are under None."""
    commit: str | None = None


def locate(config: SourceConfig) -> Location:
    if not config.path:
        raise InputError("This dataset has no default location. Add data.path=FILE, a folder or a hub dataset.")
    path = Path(config.path).expanduser()
    if path.is_dir():
        return Location(path, by_split(data_files(path), path))
    if path.exists():
        return Location(path.parent, {None: [path]})
    if not _HUB_ID.fullmatch(config.path) or format_of(path) in TABLE_FORMATS:
        raise InputError(f"data.path={config.path}: there is no such file or folder.")
    raise InputError(f"data.path={config.path}: there is no such file or folder.")


def data_files(folder: Path) -> list[Path]:
    """A folder's tables or, if it has none, its text files. Hidden files, lock files and READMEs are not data."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.stem.upper() not in ("README", "LICENSE")
        and path.is_file()
    ]
    for formats in (TABLE_FORMATS, TEXT_FORMATS):
        if found := [path for path in files if format_of(path) in formats]:
            return found
    raise InputError(f"{folder} holds no data files ({', '.join(TABLE_FORMATS + TEXT_FORMATS)}).")


def by_split(files: list[Path], root: Path) -> dict[str | None, list[Path]]:
    found: dict[str | None, list[Path]] = {}
    for path in files:
        named = splits_mentioned(str(path.relative_to(root)))
        found.setdefault(named.pop() if len(named) == 1 else None, []).append(path)
    return found
