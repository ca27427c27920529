"""Reads a table that gives each picture one class."""

from collections.abc import Iterator
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.classes import Classes
from regard.evaluation.picture_tables import PictureTable, cell, incomplete

# In order of preference.
CLASS_HEADINGS = ("label", "class", "category", "target", "class name", "labels", "class id")


def read_labels(table: PictureTable, classes: Classes) -> Iterator[tuple[Path, int]]:
    for row in table.rows:
        if len(row.cells) < 2 or not cell(row, table.file_column):
            raise incomplete(table.path, row)
    columns = _class_columns(table, classes)
    for row in table.rows:
        file = table.file(row)
        if not (name := table.joined(row, columns)):
            raise incomplete(table.path, row)
        yield file, classes.find(name, table.place(row))


def _class_columns(table: PictureTable, classes: Classes) -> slice:
    """The class may be all that follows the file's name, since a label can hold the delimiter."""
    if (column := table.headed(*CLASS_HEADINGS)) is not None:
        return table.from_column(column)

    def names(columns: slice) -> list[str]:
        return [table.joined(row, columns) for row in table.rows]

    rest = slice(table.file_column + 1, None)
    if all(map(classes.knows, names(rest))) and not table.file_column:
        return rest
    singles = [slice(n, n + 1) for n in table.other_columns]
    fitting = [each for each in singles if all(map(classes.knows, names(each)))]
    meanings = {tuple(classes.find(x, str(table.path)) for x in names(each)) for each in fitting}
    if len(meanings) > 1:
        numbers = " and ".join(str(each.stop) for each in fitting)
        raise InputError(
            f"{table.path}: columns {numbers} could each be the class; add a header that calls "
            "one label."
        )
    # With none that fits, the likeliest gives the error its line.
    candidates = fitting or ([rest] if any(names(rest)) else []) + singles
    return max(candidates, key=lambda each: sum(map(classes.knows, names(each))))
