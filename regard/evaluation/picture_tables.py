"""Splits a table with a picture on each line, which may have a header and other columns."""

import os
from dataclasses import dataclass
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.classes import loosely
from regard.runtime.vision.folders import is_picture_name
from regard.tables import Row, read_table, split_rows

DELIMITERS = "\t;,| "


@dataclass(frozen=True)
class PictureTable:
    path: Path
    delimiter: str
    header: list[str]
    rows: list[Row]
    file_column: int

    @property
    def other_columns(self) -> list[int]:
        width = max(len(self.header), *(len(row.cells) for row in self.rows))
        return [n for n in range(width) if n != self.file_column]

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def file(self, row: Row) -> Path:
        if not (name := cell(row, self.file_column)):
            raise incomplete(self.path, row)
        if not (file := _file(name, self.path)).is_file():
            raise InputError(f"{self.place(row)}: {file} does not exist.")
        return file

    def headed(self, *headings: str) -> int | None:
        """Finds the column under the first of these headings that the table has."""
        found = {loosely(x): n for n, x in reversed([*enumerate(self.header)])}
        columns = (found.get(loosely(each)) for each in headings)
        return next((n for n in columns if n not in (None, self.file_column)), None)

    def from_column(self, column: int) -> slice:
        """The last heading's column takes the rest of a line, which may hold the delimiter."""
        is_last = column == len(self.header) - 1 and column > self.file_column
        return slice(column, None if is_last else column + 1)

    def joined(self, row: Row, columns: slice) -> str:
        delimiter = ", " if self.delimiter == "," else self.delimiter
        return delimiter.join(filter(None, row.cells[columns]))


def read_picture_table(path: Path) -> PictureTable:
    """Splits by the delimiter that first gives a picture's name beside something else.

    Whatever stands above the first picture's name is a header.
    """
    text, readings = read_table(path), []
    for delimiter in DELIMITERS:
        rows = split_rows(text, delimiter)
        for index, (line, cells) in enumerate(rows):
            if len(cells) > 1 and any(_names_file(each, path) for each in cells):
                found = any(_exists(each, path) for each in cells)
                readings.append(((not found, line), delimiter, rows, index))
                break
    if not readings:
        raise InputError(f"{path} has no line with a picture's file name and its class.")
    _, delimiter, rows, first_full = min(readings, key=lambda reading: reading[0])
    file_column = next(n for n, x in enumerate(rows[first_full].cells) if _names_file(x, path))
    start = next((n for n, row in enumerate(rows[:first_full]) if _is_entry(row, path)), first_full)
    entries = [row for row in rows[start:] if not _is_comment(row, path)]
    header = rows[start - 1].cells if start else []
    return PictureTable(path, delimiter, header, entries or rows[start:], file_column)


def cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def incomplete(path: Path, row: Row) -> InputError:
    return InputError(
        f"{path}, line {row.line}: a line must hold a picture's file name and its class."
    )


def _file(name: str, table: Path) -> Path:
    return table.parent / name.replace("\\", "/")


def _exists(name: str, table: Path) -> bool:
    """Unlike `Path.is_file`, this takes a cell that is too long for a name."""
    return os.path.isfile(_file(name, table))  # noqa: PTH113


def _names_file(text: str, table: Path) -> bool:
    return is_picture_name(text) or (_exists(text, table) and _file(text, table) != table)


def _is_entry(row: Row, table: Path) -> bool:
    return not _is_comment(row, table) and any(_names_file(each, table) for each in row.cells)


def _is_comment(row: Row, table: Path) -> bool:
    return row.cells[0].startswith("#") and not _exists(row.cells[0], table)
