"""CSV and TSV: cells as strings."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from detectors.data.columns import Columns
from detectors.data.config import MAX_ROW_CHARACTERS, SourceConfig
from detectors.data.header import HEADER_WITHIN, Header, Row, extent, find_header, no_header, recognised
from detectors.data.names import LABELS
from detectors.data.problems import Mention, brief
from detectors.errors import InputError

_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 100_000
_DIGITS, _ID = re.compile(r"\d+"), re.compile(r" ?[\w./-]{1,40}")
_UNQUOTED = "set data.quoted=false if the file does not quote its cells"


@dataclass(frozen=True)
class _Reading:
    """The top of a file under one delimiter."""

    delimiter: str
    records: list[list[str]]
    starts: list[int]
    """The line on which each record starts, and then the line after the last."""
    width: int
    """The number of cells in every record, or 0 if they differ."""


def read_delimited(
    lines: Iterator[str], path: Path, config: SourceConfig, columns: Columns, mention: Mention
) -> Iterator[Row]:
    top = list(islice(lines, _SAMPLE_LINES))
    readings = [_parse(top, mark) for mark in ("\t,;|" if ".tsv" in path.name.lower() else ",;\t|")]
    if not any(extent(record) for record in readings[0].records) and not any(map(str.strip, lines)):
        return
    reading, index = _choose(readings, top, path, columns)
    mark, line = reading.delimiter, top[reading.starts[index]]
    header = Header(reading.records, index, path, mention)
    # `id, text, label` shows that a space belongs to the delimiter, not to the text after it.
    spaced = line.count(f"{mark} ") == line.count(mark) > 0
    quoting = csv.QUOTE_MINIMAL if config.quoted else csv.QUOTE_NONE
    dialect: dict[str, Any] = {"delimiter": mark, "quoting": quoting, "skipinitialspace": spaced, "strict": True}
    taken: list[str] = []
    reader = csv.reader(_noting(chain(top[reading.starts[index + 1] :], lines), taken), **dialect)
    for number in count(index + 2):
        taken.clear()
        try:
            with _long_cells():
                cells = next(reader, None)
        except csv.Error as error:
            # Where this row ends is unknown, so the rows after it cannot be trusted either.
            raise InputError(
                f'{path}, row {number}: a quotation mark is unmatched or a cell is too long ({error}). Double any " '
                f"inside a quoted cell, or {_UNQUOTED}."
            ) from None
        if cells is None:
            break
        if len(taken) > 1 and _are_rows(taken, mark, header.width):
            raise InputError(
                f"{path}, row {number}: the quotation mark in {brief(taken[0])} joins {len(taken)} lines that look "
                f"like rows of their own. If they are, {_UNQUOTED}. If they are one row, save the file as .xlsx or "
                ".jsonl."
            )
        if len(cells) > 1 == len(reading.records[index]):  # even a last, empty cell: its comma was part of the text
            yield number, header.misfit(cells)
        elif len(cells) > 1 or taken[0].strip():  # an empty line is not even a blank row
            yield from header.row(number, cells)
    header.finish()


def _parse(top: Sequence[str], delimiter: str) -> _Reading:
    sample = [line[:_SAMPLE_CHARACTERS] for line in top]
    reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
    records, starts = [], [0]
    with _long_cells():
        for record in islice(reader, 2 * HEADER_WITHIN):
            # A space after a comma tells a title from a row, so it is kept where quotes do not forbid that.
            line = sample[starts[-1]]
            records.append(record if '"' in line or not record else line.rstrip("\r\n").split(delimiter))
            starts.append(reader.line_num)
    cut = len(top) == _SAMPLE_LINES and starts[-1] == len(top)
    widths = {len(record) for record in records[: max(len(records) - cut, 1)] if extent(record)}
    return _Reading(delimiter, records, starts, widths.pop() if len(widths) == 1 else 0)


def _choose(readings: Sequence[_Reading], top: Sequence[str], path: Path, columns: Columns) -> tuple[_Reading, int]:
    """The delimiter under which the file has a header, and that header's index."""
    found = []
    for reading in readings:
        if (index := find_header(reading.records, columns)) is None:
            continue
        if any(map(extent, reading.records[:index])):
            # Under the wrong delimiter, rows and the lines inside their cells look like a title.
            in_cell = any(
                "".join(top[start:end]).count('"') % 2
                for start, end in zip(reading.starts[:index], reading.starts[1:], strict=False)
            )
            if in_cell or any(other.width > max(reading.width, 1) for other in readings):
                continue
        found.append((reading, index))
    if not found:
        likeliest = max(readings, key=lambda reading: (reading.width > 1, _usual_width(reading)))
        if not any(map(extent, likeliest.records)):
            raise InputError(f"{path}: its first {len(likeliest.records)} rows are empty. Start it with the header.")
        raise no_header(likeliest.records, path, columns)
    reading, index = max(found, key=lambda one: (recognised(row := one[0].records[one[1]], columns), extent(row)))
    for other, earlier in found:
        if earlier < index and other.width and other.delimiter == readings[0].delimiter:
            raise InputError(
                f"{path}: either row {earlier + 1} or row {index + 1} could be the header. Delete the first if it is "
                "a title, or else save the file as .xlsx or .jsonl."
            )
    return reading, index


def _usual_width(reading: _Reading) -> int:
    """The most cells that two records in a row both have."""
    widths = [len(record) for record in reading.records if extent(record)]
    return max(
        (first for first, second in zip(widths, widths[1:] or widths, strict=False) if first == second), default=1
    )


def _are_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one record are rows, of which one starts a quotation and a later one ends it."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    if width == 1 or len(rows[0]) != width or len(rows[-1]) != width:
        return False
    if 4 * sum(len(row) == width for row in rows) < 3 * len(rows):
        return False
    if delimiter in "\t|":
        # Texts seldom hold these, except for a tab that indents a paragraph.
        return width > 2 or any(len(row) == width and row[0].strip() for row in rows[1:])
    # Any text may have a comma on each line, so only a column of labels or of ids gives the rows away.
    for edge in (0, -1):
        cells = [row[edge].rstrip("\r\n") for row in rows]
        shapes = {_DIGITS.sub("0", cell) for cell in cells}
        if all(cell.casefold() in LABELS or cell in ("0", "1") for cell in cells):
            return True
        if len(shapes) == 1 and _ID.fullmatch(shapes.pop()) and len(set(cells)) == len(cells):
            return True
    return False


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


@contextmanager
def _long_cells() -> Iterator[None]:
    """The limit belongs to the whole process, so it is put back."""
    limit = csv.field_size_limit(MAX_ROW_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(limit)
