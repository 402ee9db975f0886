"""Excel workbooks: cells as strings."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from detectors.data.columns import Columns
from detectors.data.config import SourceConfig
from detectors.data.expansion import VALUE_BYTES, Allowance
from detectors.data.header import HEADER_WITHIN, Header, Row, extent, find_header, no_header, recognised
from detectors.data.names import spell
from detectors.data.problems import Mention, RowError, brief, listing
from detectors.errors import InputError

_CELL_LIMIT = 32_767
_ROW_LIMIT = 1_048_576
_BYTES_PER_BYTE_OF_XML = 5
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


def read_workbook(path: Path, config: SourceConfig, columns: Columns, mention: Mention) -> Iterator[Row]:
    import openpyxl

    with ZipFile(path) as archive:
        Allowance(path).spend(_BYTES_PER_BYTE_OF_XML * sum(member.file_size for member in archive.infolist()))
    allowance = Allowance(path)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets if config.sheet in (None, sheet.title)}
        if not sheets:
            raise InputError(f"data.sheet={config.sheet}: {path} has the sheets {', '.join(book.sheetnames)}.")
        tops = {title: _top(_cells(sheet, path, allowance)) for title, sheet in sheets.items()}
        tops = {title: top for title, top in tops.items() if any(map(extent, top))}
        usable = {title: index for title, top in tops.items() if (index := find_header(top, columns)) is not None}
        if len(usable) > 1:
            raise InputError(f"{path} has texts on the sheets {', '.join(usable)}. Choose one with data.sheet=NAME.")
        if not usable:
            if tops:
                likeliest = max(
                    tops.values(), key=lambda top: sum(extent(row) + recognised(row, columns) for row in top)
                )
                raise no_header(likeliest, path, columns)
            if any(any(cells) for sheet in sheets.values() for cells in _cells(sheet, path, allowance)):
                raise InputError(f"{path}: its first {HEADER_WITHIN} rows are empty. Start it with the header.")
            return
        ((title, index),) = usable.items()
        if others := [brief(other) for other in tops if other != title]:
            mention(f"{path}: only the sheet {brief(title)} is read. No {columns.key} column is on {listing(others)}.")
        header = Header(tops[title], index, path, mention)
        for number, cells in islice(enumerate(_cells(sheets[title], path, allowance), 1), index + 1, None):
            if _CELL_LIMIT in map(len, cells):
                yield number, RowError(f"a cell was cut at Excel's limit of {_CELL_LIMIT:,} characters; use CSV.")
            else:
                yield from header.row(number, cells + [""] * (header.width - len(cells)) if cells else cells)
        header.finish()


def _top(rows: Iterator[list[str]]) -> list[list[str]]:
    """All of one length, as a sheet does not store the empty cells at the end of a row."""
    top = list(islice(rows, 2 * HEADER_WITHIN))
    width = max(map(len, top), default=0)
    return [row + [""] * (width - len(row)) for row in top]


def _cells(sheet: Any, path: Path, allowance: Allowance) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _ROW_LIMIT:
            raise InputError(f"{path}: the sheet {brief(sheet.title)} goes past Excel's last row, {_ROW_LIMIT:,}.")
        cells = [_unescape(cell) if isinstance(cell, str) else spell(cell) or "" for cell in row]
        allowance.spend(VALUE_BYTES * len(cells) + sum(map(len, cells)))
        yield cells


def _unescape(cell: str) -> str:
    """Excel stores a carriage return as `_x000D_`."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
