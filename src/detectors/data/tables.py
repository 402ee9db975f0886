"""CSV, TSV and xlsx: cells as strings, under a header that need not be the first row."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from detectors.data.columns import Columns
from detectors.data.config import MAX_ROW_CHARACTERS, SourceConfig
from detectors.data.names import spell
from detectors.data.problems import RowError, brief
from detectors.errors import InputError

Row = tuple[int, dict[str, Any] | RowError]
"""A row's number as the user's editor or spreadsheet shows it, and its cells or what is wrong with it."""

_HEADER_WITHIN = 30
_LONGEST_HEADER = 20_000
_EXCEL_CELL_LIMIT = 32_767
_EXCEL_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


def read_delimited(lines: Iterator[str], path: Path, config: SourceConfig, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    top = list(islice(lines, _HEADER_WITHIN))
    delimiters = "\t,;|" if ".tsv" in path.name.lower() else ",;\t|"
    readings = {
        mark: [next(csv.reader([line[:_LONGEST_HEADER]], delimiter=mark, skipinitialspace=True)) for line in top]
        for mark in delimiters
    }
    delimiter = max(delimiters, key=lambda mark: _find_header(readings[mark], columns)[0])
    recognised, start = _find_header(readings[delimiter], columns)
    if not recognised:
        yield from _no_header(chain(*readings.values()), path, columns)
        return
    quoting = csv.QUOTE_MINIMAL if config.quoted else csv.QUOTE_NONE
    # `id, text, label` shows that a space belongs to the delimiter, not to the text after it.
    spaced = top[start].count(f"{delimiter} ") == top[start].count(delimiter) > 0
    dialect: dict[str, Any] = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": spaced, "strict": True}
    reader = csv.reader(chain(top[start + 1 :], lines), **dialect)
    header = _Header(readings[delimiter][start], path)
    number = start + 1
    while True:
        number += 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Where this row ends is unknown, so the rows after it cannot be trusted either.
            raise InputError(
                f'{path}, row {number}: a quotation mark is unmatched or a cell is too long ({error}). Double any " '
                "inside a quoted cell, or set data.quoted=false if the file does not quote its cells."
            ) from None
        if header.is_data(cells):
            yield number, header.name(cells)


def read_workbook(path: Path, config: SourceConfig, columns: Columns) -> Iterator[Row]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets if config.sheet in (None, sheet.title)}
        if not sheets:
            raise InputError(f"data.sheet={config.sheet}: {path} has the sheets {', '.join(book.sheetnames)}.")
        tops = {title: list(islice(_cells(sheet), _HEADER_WITHIN)) for title, sheet in sheets.items()}
        usable = [title for title, top in tops.items() if _find_header(top, columns)[0]]
        if len(usable) > 1:
            raise InputError(f"{path} has texts on the sheets {', '.join(usable)}. Choose one with data.sheet=NAME.")
        if not usable:
            yield from _no_header(chain(*tops.values()), path, columns)
            return
        start = _find_header(tops[usable[0]], columns)[1]
        header = _Header(tops[usable[0]][start], path)
        for number, cells in islice(enumerate(_cells(sheets[usable[0]]), 1), start + 1, None):
            if any(len(cell) == _EXCEL_CELL_LIMIT for cell in cells):
                yield number, RowError(f"a cell was cut at Excel's limit of {_EXCEL_CELL_LIMIT:,} characters; use CSV.")
            elif header.is_data(cells):
                yield number, header.name(cells + [""] * (header.width - len(cells)))


class _Header:
    def __init__(self, cells: Sequence[str], path: Path) -> None:
        self._names = [cell.strip() for cell in cells]
        while not self._names[-1]:
            self._names.pop()
        self.width = len(self._names)
        for name in filter(None, self._names):
            if self._names.count(name) > 1:
                raise InputError(f"{path} has two columns called {brief(name)}. Rename one.")

    def is_data(self, cells: list[str]) -> bool:
        """Neither a blank row nor the header again, as where two files were joined."""
        stripped = [cell.strip() for cell in cells]
        return any(stripped) and (self.width == 1 or stripped[: self.width] != self._names)

    def name(self, cells: list[str]) -> dict[str, Any] | RowError:
        if len(cells) < self.width or any(cell.strip() for cell in cells[self.width :]):
            return RowError(
                f"it has {len(cells)} cells under {self.width} columns: {brief(cells)}. "
                "Put a cell in quotes if it holds the delimiter or a line break."
            )
        return {name: cell for name, cell in zip(self._names, cells, strict=False) if name}


def _find_header(rows: Sequence[Sequence[str]], columns: Columns) -> tuple[int, int]:
    """The most names recognised in one row, and the first row that has so many."""
    counts = [columns.recognised(cell for cell in row if len(cell) < 200) for row in rows] or [0]
    return max(counts), counts.index(max(counts))


def _no_header(rows: Iterable[Sequence[str]], path: Path, columns: Columns) -> Iterator[Row]:
    """An empty table has no rows; any other is refused, showing what looks most like its header."""
    names = ([cell for cell in row if 0 < len(cell.strip()) < 40] or list(filter(str.strip, row))[:1] for row in rows)
    if likeliest := max(names, key=len, default=None):
        raise InputError(f"{path}: {columns.no_key(likeliest)}")
    return iter(())


def _cells(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    for row in sheet.iter_rows(values_only=True):
        yield [_unescape(cell) if isinstance(cell, str) else spell(cell) or "" for cell in row]


def _unescape(cell: str) -> str:
    """Excel stores a carriage return as `_x000D_`."""
    return _EXCEL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
