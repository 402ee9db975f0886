"""Which record of a table is its header: the first, unless those above it can only be a title."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectors.data.columns import Columns
from detectors.data.problems import Mention, RowError, brief, listing
from detectors.errors import InputError

Cells = Sequence[str]
Row = tuple[int, dict[str, Any] | RowError | None]
"""A row's number as the user's editor or spreadsheet shows it, and its cells, its fault, or None if it is blank."""

HEADER_WITHIN = 30
_LONGEST_NAME = 200
_REMARK = re.compile(r"sep=.?$|# [^:]*:")
_MOST_ROWS = 0.6
_WORDS_IN_PROSE = 8
_WORDS_IN_A_CATEGORY = 3


class Header:
    """Names the cells of the rows below `top[index]`, and keeps count of the rows that are not data."""

    def __init__(self, top: Sequence[Cells], index: int, path: Path, mention: Mention) -> None:
        self.width = extent(top[index])
        self._names = [cell.strip() for cell in top[index][: self.width]]
        self._path, self._mention = path, mention
        self._repeats: list[int] = []
        if twice := [name for name, count in Counter(self._names).items() if name and count > 1]:
            raise InputError(f"{path} has two columns called {brief(twice[0])}. Rename one.")
        if titles := [
            f"row {number} {brief(_filled(row))}" for number, row in enumerate(top[:index], 1) if extent(row)
        ]:
            mention(f"{path}: the header is row {index + 1}. Skipped as a title: {listing(titles)}.")

    def row(self, number: int, cells: Cells) -> list[Row]:
        """The row, or nothing if it is the header again, as where two files were joined."""
        if not (width := extent(cells)):
            return [(number, None)]
        if width == self.width > 1 and [cell.lstrip("\ufeff").strip() for cell in cells[:width]] == self._names:
            self._repeats.append(number)
            return []
        if len(cells) < self.width or width > self.width:
            return [(number, self.misfit(cells))]
        return [(number, {name: cell for name, cell in zip(self._names, cells, strict=False) if name})]

    def misfit(self, cells: Cells) -> RowError:
        problem = f"it has {len(cells)} cells under {self.width} columns: {brief(cells)}."
        return RowError(f"{problem} Put a cell in quotes if it holds the delimiter or a line break.")

    def finish(self) -> None:
        if self._repeats:
            self._mention(f"{self._path}: skipped as a repeat of the header: row {listing(self._repeats)}.")


def find_header(top: Sequence[Cells], columns: Columns) -> int | None:
    """Its index. A row of data may hold a word such as `essay`, so its names alone do not make a row the header."""
    found, most = None, 0
    filled = [(index, row) for index, row in enumerate(top) if extent(row)]
    for place, (index, row) in enumerate(filled):
        if index >= HEADER_WITHIN or (known := recognised(row, columns)) <= most:
            continue
        below, width = [cells for _, cells in filled[place + 1 :]], extent(row)
        if _is_data(row, below, columns, first=not place):
            continue
        # Below a header, rows have its width. Below a text that its commas have cut up, they do not.
        fitting = sum(extent(cells) <= len(row) and len(cells) >= width for cells in below)
        fits = fitting > _MOST_ROWS * len(below)
        if not place or (fits and _is_title(top[:index], row, known, columns)):
            found, most = index, known
    return found


def recognised(row: Cells, columns: Columns) -> int:
    return columns.recognised(cell for cell in row if 0 < len(cell) < _LONGEST_NAME)


def no_header(top: Sequence[Cells], path: Path, columns: Columns) -> InputError:
    """Shows the first row that is about as wide as the table."""
    rows = [(number, row) for number, row in enumerate(top, 1) if extent(row)]
    usual = Counter(extent(row) for _, row in rows).most_common(1)[0][0]
    first, names = next((number, row) for number, row in rows if 2 * extent(row) > usual)
    if recognised(names, columns):
        problem = f"no row is clearly the header. Row {first}, {brief(_filled(names))}, may be data."
        remedy = f"Start the file with a row that names its columns, or set data.columns.{columns.key}=NAME."
        return InputError(f"{path}: {problem} {remedy}")
    hint = " If the header is further down, delete the rows above it."
    return InputError(f"{path}: {columns.no_key(_filled(names))}{hint * any(recognised(row, columns) for row in top)}")


def extent(row: Cells) -> int:
    """The number of cells up to the last that holds anything."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def _filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_title(above: Sequence[Cells], header: Cells, known: int, columns: Columns) -> bool:
    """Whether these rows cannot be a header and its data, for being narrower than the table or set apart from it."""
    lines, names, set_apart = [row for row in above if extent(row)], _filled(header), not extent(above[-1])
    if not (lines := [row for row in lines if not _REMARK.match(row[0])]):
        return True
    if extent(header) == 1:
        # The title is as wide as the table here. One word alone would pass for a column's name.
        titled = len(lines) == 1 and (len(lines[0][0].split()) > 1 or names[0].casefold() == columns.key)
        alike = all(extent(row) == 1 and len(row) == len(header) for row in lines)
        return alike and (columns.key_is_named or (set_apart and titled))
    certain = known > 1 or columns.key_is_named
    if not certain and any(name.isdecimal() for name in names):
        return False
    for row in lines:
        count = len(_filled(row))
        if extent(row) < extent(header):
            is_title = count == 1 or (certain and (set_apart or 2 * count <= len(names)))
        else:
            # `Course:,ENG 101`, or a sentence that its comma has cut in two.
            is_note = row[0].rstrip().endswith(":") or (count == 2 and row[1].startswith(" "))
            is_title = is_note and set_apart and certain
        if not is_title:
            return False
    return True


def _is_data(row: Cells, below: Sequence[Cells], columns: Columns, first: bool) -> bool:
    """Whether what the row would name as the texts are single words, while it or the rows below hold other texts."""
    if columns.key != "text" or columns.key_is_named:
        return False
    keys = [index for index, cell in enumerate(row) if recognised([cell], columns)]
    if not any(_words(cell) >= _WORDS_IN_PROSE and not cell.rstrip().endswith("?") for cell in row):
        plain = first and (recognised(row, columns) > 1 or any(row[key].strip().casefold() == "text" for key in keys))
        prose = Counter(index for cells in below for index, cell in enumerate(cells) if _words(cell) >= _WORDS_IN_PROSE)
        if plain or max(prose.values(), default=0) <= max(_MOST_ROWS * len(below), 1):
            return False
    return all(_words(cells[key]) <= _WORDS_IN_A_CATEGORY for cells in below for key in keys if key < len(cells))


def _words(cell: str) -> int:
    """In a script without spaces, about three characters stand for a word."""
    start = cell[:_LONGEST_NAME]
    return max(len(start.split()), sum(character >= "\u2e80" for character in start) // 3)
