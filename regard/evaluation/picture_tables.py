"""Splits a table with a picture on each line, which may have a header and other columns."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from regard.errors import InputError
from regard.evaluation.classes import loosely
from regard.runtime.vision.folders import is_picture_name
from regard.tables import Row, read_table, split_rows

DELIMITERS = "\t;,| "


@dataclass(frozen=True)
class PictureFolder:
    """Where a table's file names start."""

    path: Path
    table: Path

    @cached_property
    def by_id(self) -> dict[str, list[Path]]:
        """The pictures just inside it, by their names without a suffix."""
        found = defaultdict(list)
        for file in sorted(self.path.glob("*")):
            if is_picture_name(file.name):
                found[file.stem].append(file)
        return dict(found)

    def file(self, name: str) -> Path:
        return self.path / name.replace("\\", "/")

    def has(self, name: str) -> bool:
        """Unlike `Path.is_file`, this takes a cell that is too long for a name."""
        return os.path.isfile(self.file(name))  # noqa: PTH113

    def is_file_name(self, text: str) -> bool:
        return is_picture_name(text) or (self.has(text) and self.file(text) != self.table)


@dataclass(frozen=True)
class PictureTable:
    path: Path
    delimiter: str
    header: list[str]
    rows: list[Row]
    file_column: int
    folder: PictureFolder

    @property
    def other_columns(self) -> list[int]:
        width = max(len(self.header), *(len(row.cells) for row in self.rows))
        return [n for n in range(width) if n != self.file_column]

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def file(self, row: Row) -> Path:
        if not (name := cell(row, self.file_column)):
            raise incomplete(self.path, row)
        if self.folder.has(name):
            return self.folder.file(name)
        match self.folder.by_id.get(name, []):
            case [file]:
                return file
            case [first, second, *_]:
                raise InputError(f"{self.place(row)}: {name} may be {first.name} or {second.name}.")
        raise InputError(
            f"{self.place(row)}: {self.folder.file(name)} does not exist; if the pictures lie in "
            "another folder, name it with --pictures."
        )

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


def read_picture_table(path: Path, pictures: Path | None = None) -> PictureTable:
    """Splits a table whose file names start from `pictures`, or else from its own folder."""
    text, folder = read_table(path), PictureFolder(pictures or path.parent, path)
    splits = {delimiter: split_rows(text, delimiter) for delimiter in DELIMITERS}
    if not (layout := _by_file_names(splits, folder) or _by_ids(splits, folder)):
        raise InputError(
            f"{path} has no line with a picture's file name and its class; if the pictures lie "
            "in another folder, name it with --pictures."
        )
    rows = splits[layout.delimiter]
    header, rows = rows[layout.start - 1].cells if layout.start else [], rows[layout.start :]
    entries = [row for row in rows if not _is_comment(row, folder)]
    return PictureTable(path, layout.delimiter, header, entries or rows, layout.file_column, folder)


def cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def incomplete(path: Path, row: Row) -> InputError:
    return InputError(
        f"{path}, line {row.line}: a line must hold a picture's file name and its class."
    )


class _Layout(NamedTuple):
    delimiter: str
    file_column: int
    start: int
    """How many rows stand above the first picture's. The last of them is the header."""


def _by_file_names(splits: dict[str, list[Row]], folder: PictureFolder) -> _Layout | None:
    """Takes the delimiter that first gives a picture's name beside something else."""
    readings = []
    for delimiter, rows in splits.items():
        for line, cells in rows:
            if len(cells) > 1 and any(map(folder.is_file_name, cells)):
                column = next(n for n, each in enumerate(cells) if folder.is_file_name(each))
                readings.append(((not any(map(folder.has, cells)), line), delimiter, column))
                break
    if not readings:
        return None
    _, delimiter, column = min(readings, key=lambda reading: reading[0])
    starts = (n for n, row in enumerate(splits[delimiter]) if _is_entry(row, folder))
    return _Layout(delimiter, column, next(starts, 0))


def _by_ids(splits: dict[str, list[Row]], folder: PictureFolder) -> _Layout | None:
    """Takes the column with the most names of pictures that lack only their suffix."""
    found: dict[tuple[str, int], set[str]] = defaultdict(set)
    for delimiter, rows in splits.items():
        for cells in (row.cells for row in rows if len(row.cells) > 1):
            for column, text in enumerate(cells):
                if text in folder.by_id:
                    found[delimiter, column].add(text)
    if not found:
        return None
    delimiter, column = max(found, key=lambda key: len(found[key]))
    most = len(found[delimiter, column])
    if sum(key[0] == delimiter and len(ids) == most for key, ids in found.items()) > 1:
        raise InputError(f"{folder.table}: two columns could name the pictures; add the suffixes.")
    # An id whose picture is missing must not pass for a heading, and few headings have a digit.
    names = (cell(row, column) for row in splits[delimiter])
    start = next(n for n, x in enumerate(names) if x in folder.by_id or any(map(str.isdigit, x)))
    return _Layout(delimiter, column, start)


def _is_entry(row: Row, folder: PictureFolder) -> bool:
    return not _is_comment(row, folder) and any(map(folder.is_file_name, row.cells))


def _is_comment(row: Row, folder: PictureFolder) -> bool:
    return row.cells[0].startswith("#") and not folder.has(row.cells[0])
