"""The records in a list of files, in order."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from detectors.data.columns import Columns
from detectors.data.config import SourceConfig
from detectors.data.formats import TABLE_FORMATS, format_of, read_rows
from detectors.data.names import LABELS, fold, spell
from detectors.data.problems import BadRow, RowError, brief
from detectors.data.rows import RowReader
from detectors.errors import InputError
from detectors.records import Record

_ROWS_TO_FIND_TEXT = 100


class FileReader:
    """Without `labelled`, labels and intervals are neither read nor checked."""

    def __init__(self, config: SourceConfig, root: Path, labelled: bool = True) -> None:
        self._config = config
        self._root = root
        self._rows = RowReader(config, labelled)
        self.columns = self._rows.columns
        self._truth = _read_truth(Path(config.truth), config) if config.truth and labelled else None

    def read(self, files: Sequence[Path]) -> Iterator[Record | BadRow]:
        """A row without an id is numbered from 0, after its file's name if there are several files."""
        for path in files:
            name = path.relative_to(self._root)
            if format_of(path) in TABLE_FORMATS:
                yield from self._table(path, f"{name.as_posix()}:" if len(files) > 1 else "")
                continue
            try:
                yield from self._document(path, name)
            except InputError as error:
                if len(files) == 1:
                    raise
                yield BadRow(name.as_posix(), str(path), str(error))

    def _table(self, path: Path, prefix: str) -> Iterator[Record | BadRow]:
        # If the text column has another name, one message serves better than one for every row.
        held_back: list[Record | BadRow] = []
        header: list[str] = []
        has_text = False
        for position, (number, row) in enumerate(read_rows(path, self._config, self.columns)):
            if not has_text and isinstance(row, dict):
                header = list(row)
                has_text = self.columns.recognised(header) > 0
            held_back += self._records(row, f"{prefix}{position}", f"{path}, row {number}")
            if has_text or len(held_back) >= _ROWS_TO_FIND_TEXT:
                if header and not has_text:
                    break
                yield from held_back
                held_back.clear()
        if header and not has_text:
            raise InputError(f"{path}: {self.columns.no_key(header)}")
        yield from held_back

    def _document(self, path: Path, name: Path) -> Iterator[Record | BadRow]:
        """A text file, labelled by the nearest of its folders that has a label's name."""
        known = {*LABELS, *(fold(str(value)) for value in self._config.labels)}
        labels = [{"label": folder} for folder in name.parts[:-1] if fold(folder) in known or "*" in known]
        for _, row in read_rows(path, self._config, self.columns):
            if isinstance(row, dict) and labels:
                row |= labels[-1]
            yield from self._records(row, name.as_posix(), str(path))

    def _records(self, row: dict[str, Any] | RowError, default_id: str, origin: str) -> list[Record | BadRow]:
        if isinstance(row, RowError):
            return [BadRow(default_id, origin, str(row))]
        if self._truth is not None:
            row_id = self._rows.id_of(row) or default_id
            if row_id not in self._truth:
                return [BadRow(row_id, origin, f"the id {brief(row_id)} is not in {self._config.truth}.")]
            row = row | self._truth[row_id]
        return list(self._rows.records(row, default_id, origin))


def _read_truth(path: Path, config: SourceConfig) -> Mapping[str, dict[str, Any]]:
    columns = Columns(config, key="id")
    truth: dict[str, dict[str, Any]] = {}
    for number, row in read_rows(path, config, columns):
        if isinstance(row, RowError):
            raise InputError(f"{path}, row {number}: {row}")
        if not (column := columns.roles(tuple(row)).get("id")):
            raise InputError(f"{path}, row {number}: {columns.no_key(row)}")
        row_id = spell(row.pop(column)) or ""
        if truth.setdefault(row_id, row) != row:
            raise InputError(f"{path}, row {number}: the id {brief(row_id)} has other labels in an earlier row.")
    return truth
