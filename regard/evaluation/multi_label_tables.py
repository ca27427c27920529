"""Reads a table that gives each picture any number of classes: as a list, or a column each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.classes import Classes, loosely, yes_or_no
from regard.evaluation.label_tables import CLASS_HEADINGS
from regard.evaluation.picture_tables import PictureTable, cell
from regard.tables import Row

LIST_HEADINGS = ("labels", "tags", "classes", "categories", *CLASS_HEADINGS)
# In the order in which a list is split, since a class's name may hold the later ones.
SEPARATORS = "|;\t, "
_BRACKETS = re.compile(r"\[(.*)\]|\((.*)\)|\{(.*)\}")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_MINUS_ONE = re.compile(r"-1([.,]0+)?")


def read_label_sets(table: PictureTable, labels: Sequence[str]) -> Iterator[tuple[Path, set[int]]]:
    classes = Classes(labels)
    if columns := _columns_by_class(table, classes, labels):
        marks = [[cell(row, n) for n in columns] for row in table.rows]
        sets = _marked(table, marks)
    else:
        listed = _list_columns(table, classes)
        lists = [_items(table.joined(row, listed), classes) for row in table.rows]
        if all(len(each) == len(labels) and all(map(_is_mark, each)) for each in lists):
            sets = _marked(table, lists)
        else:
            sets = [_named(table, *each, classes) for each in zip(table.rows, lists, strict=True)]
    return zip(map(table.file, table.rows), sets, strict=True)


def _columns_by_class(table: PictureTable, classes: Classes, labels: Sequence[str]) -> list[int]:
    """Finds each class's column, if the header names classes."""
    if table.header and not table.file_column and classes.knows(table.header[0]):
        table = replace(table, header=["", *table.header])  # R and CelebA leave the first out
    columns = {
        classes.find(heading, str(table.path)): n
        for n, heading in enumerate(table.header)
        if n != table.file_column and classes.knows(heading)
    }
    missing = [label for index, label in enumerate(labels) if index not in columns]
    if columns and missing and table.headed(*LIST_HEADINGS) is None:
        raise InputError(f"{table.path} has a column for some classes, but not for {missing[0]!r}.")
    return [] if missing else [columns[index] for index in range(len(labels))]


def _list_columns(table: PictureTable, classes: Classes) -> slice:
    """Finds the lists: under their heading, or after the file's name, or in the one column."""
    if (column := table.headed(*LIST_HEADINGS)) is not None:
        return table.from_column(column)

    def known_share(columns: slice) -> float:
        items = [x for row in table.rows for x in _items(table.joined(row, columns), classes)]
        return sum(classes.knows(x) or _is_mark(x) for x in items) / len(items) if items else 0

    rest = slice(table.file_column + 1, None)
    # Under a header, each column means something else.
    if len(table.header) <= table.file_column + 2 and known_share(rest) == 1:
        return rest
    singles = [slice(n, n + 1) for n in table.other_columns]
    if len(fitting := [each for each in singles if known_share(each) == 1]) > 1:
        numbers = " and ".join(str(each.stop) for each in fitting)
        raise InputError(
            f"{table.path}: columns {numbers} could each hold classes; head one column `labels`, "
            "or each with its class's name."
        )
    # Without a header, what follows a known class may be another one, misspelled.
    if not table.header and not table.file_column:
        return rest
    return max([*singles, rest], key=known_share)


def _items(text: str, classes: Classes) -> list[str]:
    """Splits a list, which may be written as Python or JSON prints one."""
    if not classes.knows(text) and (inner := _BRACKETS.fullmatch(text)):
        text = "".join(inner.groups("")).strip()
        if quoted := _QUOTED.findall(text):
            return [single or double for single, double in quoted]
    return _split(text, SEPARATORS, classes)


def _split(text: str, separators: str, classes: Classes) -> list[str]:
    if not (text := text.strip()):
        return []
    if not separators or classes.knows(text):
        return [text]
    parts = [x for part in text.split(separators[0]) for x in _split(part, separators[1:], classes)]
    # An unknown name is reported whole, and not by its first word.
    is_one_name = separators == " " and not any(classes.knows(x) or _is_mark(x) for x in parts)
    return [text] if is_one_name else parts


def _named(table: PictureTable, row: Row, names: list[str], classes: Classes) -> set[int]:
    if len(names) == 1 and loosely(names[0]) == "none" and not classes.knows(names[0]):
        return set()
    return {classes.find(name, table.place(row)) for name in names}


def _is_mark(text: str) -> bool:
    return yes_or_no(text) is not None or bool(_MINUS_ONE.fullmatch(text))


def _marked(table: PictureTable, marks: list[list[str]]) -> list[set[int]]:
    """Reads a yes or a no for each class. Beside another way to say no, -1 means "unsure"."""
    answers = {mark: yes_or_no(mark) if mark else False for row in marks for mark in row}
    if False not in answers.values():
        answers |= dict.fromkeys(filter(_MINUS_ONE.fullmatch, answers), False)
    answers |= {mark: True for mark in answers if mark.lower() == "x"}
    for row, cells in zip(table.rows, marks, strict=True):
        if unclear := [mark for mark in cells if answers[mark] is None]:
            raise InputError(f"{table.place(row)}: {unclear[0]!r} is no yes or no; write 1 or 0.")
    return [{index for index, mark in enumerate(cells) if answers[mark]} for cells in marks]
