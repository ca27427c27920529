"""Reads users' text, saved with or without a byte order mark and with any line ends."""

import io
import re
from pathlib import Path

from regard.errors import InputError

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def decode_text(data: bytes, name: object = "The text") -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 at byte {error.start}; save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """The stripped lines, up to the last that is not blank."""
    text = decode_text(path.read_bytes(), path).rstrip()
    return [line.strip() for line in io.StringIO(text, newline=None)]


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """Two columns with a tab between them, as typed or as a spreadsheet saves them."""
    rows = {n: line.split("\t") for n, line in enumerate(read_lines(path), 1) if line}
    if uneven := [number for number, cells in rows.items() if len(cells) != 2]:
        raise InputError(f"{path}, line {uneven[0]}: two texts need one tab between them.")
    # A spreadsheet quotes every cell, or those with a quote inside. People type quotes too.
    quotes_all = all(_QUOTED.fullmatch(cell) for cells in rows.values() for cell in cells)

    def read(cell: str) -> str:
        quoted = _QUOTED.fullmatch(cell) and (quotes_all or '""' in cell)
        return (cell[1:-1].replace('""', '"') if quoted else cell).strip()

    return [(read(first), read(second)) for first, second in rows.values()]
