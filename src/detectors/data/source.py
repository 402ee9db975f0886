"""The records of one dataset's files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectors.data.config import DataConfig, SourceConfig
from detectors.data.formats import read_rows
from detectors.data.locate import locate
from detectors.data.names import SPLITS
from detectors.data.problems import BadRow, RowError
from detectors.data.rows import RowReader
from detectors.data.splitting import divide
from detectors.records import Record


def read_files(files: Sequence[Path], root: Path, config: SourceConfig, reader: RowReader) -> Iterator[Record | BadRow]:
    """Rows in order. One without an id is numbered from 0, after its file's name if there are several files."""
    for path in files:
        prefix = f"{path.relative_to(root).as_posix()}:" if len(files) > 1 else ""
        for position, (number, row) in enumerate(read_rows(path, config, reader.columns)):
            origin, default_id = f"{path}, row {number}", f"{prefix}{position}"
            if isinstance(row, RowError):
                yield BadRow(default_id, origin, str(row))
            else:
                yield from reader.records(row, default_id, origin)


@dataclass
class Source:
    """A dataset as it was read, before any row is filtered out."""

    splits: dict[str, list[Record]]
    bad: list[BadRow]
    provenance: dict[str, Any]


def read_source(source: SourceConfig, config: DataConfig, wanted: Sequence[str]) -> Source:
    """The `wanted` splits. With `train` come the others, which it must not overlap."""
    location = locate(source)
    reader = RowReader(source)
    bad: list[BadRow] = []
    needed = SPLITS if "train" in wanted else wanted
    named = {split: files for split, files in location.files.items() if split}
    splits = {}
    for split, files in (named or location.files).items():
        if split in needed or not named or set(named) == {"train"}:
            splits[split] = records = []
            for item in read_files(files, location.root, source, reader):
                (bad if isinstance(item, BadRow) else records).append(item)
    if set(splits) <= {None, "train"} and splits:
        rows = next(iter(splits.values()))
        shares = {
            "train": 1 - config.valid_share - config.test_share,
            "valid": config.valid_share,
            "test": config.test_share,
        }
        splits = {wanted[0]: rows} if len(wanted) == 1 and not named else divide(rows, shares, config.split_seed)
    return Source(splits, bad, {"path": source.path, "commit": location.commit})
