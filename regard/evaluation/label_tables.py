"""Reads a table of pictures and their classes, which may have a header and other columns."""

import os
from collections.abc import Iterator
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.classes import Classes
from regard.runtime.vision.folders import is_picture_name
from regard.tables import Row, read_table, split_rows

DELIMITERS = "\t;,| "
# In order of preference.
CLASS_HEADINGS = ("label", "class", "category", "target", "class name", "labels", "class id")


def read_labels(path: Path, classes: Classes) -> Iterator[tuple[Path, int]]:
    """Whatever stands above the first picture's name is a header."""
    delimiter, header, rows = _split(path)
    file_column = next(n for n, cell in enumerate(rows[0].cells) if _names_file(cell, path))
    for row in rows:
        if len(row.cells) < max(2, file_column + 1) or not row.cells[file_column]:
            raise _incomplete(path, row)
    columns = _class_columns(path, delimiter, header, rows, file_column, classes)
    for row in rows:
        place = f"{path}, line {row.line}"
        if not (file := _file(row.cells[file_column], path)).is_file():
            raise InputError(f"{place}: {file} does not exist.")
        if not (name := _joined(row.cells[columns], delimiter)):
            raise _incomplete(path, row)
        yield file, classes.find(name, place)


def _split(path: Path) -> tuple[str, list[str], list[Row]]:
    """By the delimiter that first gives a picture's name beside something else."""
    text, readings = read_table(path), []
    for delimiter in DELIMITERS:
        rows = split_rows(text, delimiter)
        for index, (line, cells) in enumerate(rows):
            if len(cells) > 1 and any(_names_file(cell, path) for cell in cells):
                found = any(_exists(cell, path) for cell in cells)
                readings.append(((not found, line), delimiter, rows, index))
                break
    if not readings:
        raise InputError(f"{path} has no line with a picture's file name and its class.")
    _, delimiter, rows, start = min(readings, key=lambda reading: reading[0])
    for row in rows[:start]:
        if not row.cells[0].startswith("#") and any(_names_file(x, path) for x in row.cells):
            raise _incomplete(path, row)
    entries = [row for row in rows[start:] if not _is_comment(row, path)]
    return delimiter, rows[start - 1].cells if start else [], entries or rows[start:]


def _class_columns(
    path: Path,
    delimiter: str,
    header: list[str],
    rows: list[Row],
    file_column: int,
    classes: Classes,
) -> slice:
    """The class may be all that follows the file's name, since a label can hold the delimiter."""
    width, rest = max(len(row.cells) for row in rows), slice(file_column + 1, None)
    headings = [cell.casefold().replace("_", " ") for cell in header]
    for heading in CLASS_HEADINGS:
        if heading in headings and (column := headings.index(heading)) != file_column:
            is_last = column == len(header) - 1 and column > file_column
            return slice(column, None if is_last else column + 1)

    def names(columns: slice) -> list[str]:
        return [_joined(row.cells[columns], delimiter) for row in rows]

    if all(map(classes.knows, names(rest))) and not file_column:
        return rest
    singles = [slice(n, n + 1) for n in range(width) if n != file_column]
    fitting = [each for each in singles if all(map(classes.knows, names(each)))]
    meanings = {tuple(classes.find(name, str(path)) for name in names(each)) for each in fitting}
    if len(meanings) > 1:
        numbers = " and ".join(str(each.stop) for each in fitting)
        raise InputError(
            f"{path}: columns {numbers} could each be the class; add a header that calls one label."
        )
    # With none that fits, the likeliest gives the error its line.
    candidates = fitting or ([rest] if width > file_column + 1 else []) + singles
    return max(candidates, key=lambda each: sum(map(classes.knows, names(each))))


def _joined(cells: list[str], delimiter: str) -> str:
    return (", " if delimiter == "," else delimiter).join(filter(None, cells))


def _file(name: str, table: Path) -> Path:
    return table.parent / name.replace("\\", "/")


def _exists(cell: str, table: Path) -> bool:
    """Unlike `Path.is_file`, this takes a cell that is too long for a name."""
    return os.path.isfile(_file(cell, table))  # noqa: PTH113


def _names_file(cell: str, table: Path) -> bool:
    return is_picture_name(cell) or (_exists(cell, table) and _file(cell, table) != table)


def _is_comment(row: Row, table: Path) -> bool:
    return row.cells[0].startswith("#") and not _exists(row.cells[0], table)


def _incomplete(path: Path, row: Row) -> InputError:
    return InputError(
        f"{path}, line {row.line}: a line must hold a picture's file name and its class."
    )
