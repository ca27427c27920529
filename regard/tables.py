"""Reads users' tables, as they are typed or as a spreadsheet saves them."""

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

from regard.errors import InputError
from regard.text_files import decode_text

# Excel may start a file with this, to name its delimiter.
_DELIMITER_LINE = re.compile(r"\Asep=.(?=[\r\n])")
_SPECIAL = re.compile(r'["\t\n,]')


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Stripped, and without the empty ones at the end."""


def read_table(path: Path) -> str:
    text = decode_text(path.read_bytes(), path)
    return io.StringIO(_DELIMITER_LINE.sub("", text), newline=None).read()


def split_rows(text: str, delimiter: str) -> list[Row]:
    """The rows that are not blank. Quotes that no spreadsheet wrote are part of the text."""
    try:
        rows = _rows(text, delimiter, csv.QUOTE_MINIMAL)
        if delimiter != "\t" or _spreadsheet_quoted(text, rows):
            return rows
    except csv.Error:
        pass
    try:
        return _rows(text, delimiter, csv.QUOTE_NONE)
    except csv.Error as error:
        raise InputError(f"The table cannot be read: {error}.") from error


def _rows(text: str, delimiter: str, quoting: Any) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    rows = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(reader.line_num, cells))
    return rows


def _spreadsheet_quoted(text: str, rows: list[Row]) -> bool:
    """A spreadsheet quotes every text, or just those that need it. People type quotes too."""
    cells = [cell for row in rows for cell in row.cells if cell]
    inner = sum(cell.count('"') for cell in cells)
    quoted = text.count('"') // 2 - inner
    needed = sum('"' in cell or "\n" in cell for cell in cells)
    special = sum(bool(_SPECIAL.search(cell)) for cell in cells)
    texts = sum(not cell.replace(".", "").isdecimal() for cell in cells)
    return quoted in (needed, special) or quoted >= texts
