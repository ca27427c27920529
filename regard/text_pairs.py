"""Reads a table of texts and their translations: a glossary, or a test set."""

import logging
from pathlib import Path

import pycld2

from regard.errors import InputError
from regard.tables import Row, read_table, split_rows

logger = logging.getLogger(__name__)

SOURCE_HEADINGS = {"term", "source", "source term", "source text", "src", "original"}
TARGET_HEADINGS = {"translation", "target", "target term", "target text", "tgt", "reference"}
# A title and notes may stand above the header.
HEADER_WITHIN_ROWS = 8

_LANGUAGE_NAMES = {name.casefold() for name, _ in pycld2.LANGUAGES}
_LANGUAGE_CODES = {code for _, code in pycld2.LANGUAGES}


def read_pairs(path: Path) -> list[tuple[str, str]]:
    return [(source, target) for _, (source, target) in _pair_rows(path)]


def read_glossary(path: Path) -> dict[str, str]:
    terms: dict[str, str] = {}
    for line, (term, translation) in _pair_rows(path):
        if terms.setdefault(term, translation) != translation:
            raise InputError(f"{path}, line {line}: {term!r} has another translation above.")
    return terms


def _pair_rows(path: Path) -> list[Row]:
    """Split at tabs or, in a file with none, at whichever of ; and , gives two columns."""
    text = read_table(path)
    readings = [_under_header(split_rows(text, mark)) for mark in ("\t" if "\t" in text else ";,")]
    even = [each for each in readings if all(len(row.cells) == 2 for row in each[1])]
    if len(even) > 1 and even[0] != even[1]:
        raise InputError(
            f"{path} has two columns by its commas and by its semicolons; put a tab between them."
        )
    header, rows = max(even or readings, key=lambda each: sum(len(x.cells) > 1 for x in each[1]))
    for line, cells in rows:
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {line}: a line needs two texts, with one tab, comma or semicolon "
                f"between them, and has {len(cells)}; for more, head two columns source and target."
            )
    if header:
        logger.info("Line %d of %r is taken for its header.", header.line, path.name)
    return rows


def _under_header(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it with the two columns that it names."""
    for index, header in enumerate(rows[:HEADER_WITHIN_ROWS]):
        if columns := _named_columns(header.cells, first_row=index == 0):
            return header, [_picked(row, columns, len(header.cells)) for row in rows[index + 1 :]]
    return None, rows


def _named_columns(cells: list[str], first_row: bool) -> tuple[int, int] | None:
    headings = [cell.casefold().replace("_", " ") for cell in cells]
    sources = [n for n, each in enumerate(headings) if each in SOURCE_HEADINGS]
    targets = [n for n, each in enumerate(headings) if each in TARGET_HEADINGS]
    if sources and targets:
        return sources[0], targets[0]
    names = set(headings[:2])
    # Many codes are words too: "it" is "es" in German.
    is_languages = names <= _LANGUAGE_NAMES or (names <= _LANGUAGE_CODES and "en" in names)
    return (0, 1) if first_row and len(names) == 2 and is_languages else None


def _picked(row: Row, columns: tuple[int, int], width: int) -> Row:
    """A row that is wider than its header stays whole, and is then refused."""
    if len(row.cells) > width:
        return row
    return Row(row.line, [row.cells[n] for n in columns if n < len(row.cells)])
