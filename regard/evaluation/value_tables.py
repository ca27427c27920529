"""Reads a table that gives each picture the values that a regression should answer."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.picture_tables import PictureTable, cell

# In order of preference.
VALUE_HEADINGS = ("label", "target", "value", "score", "labels", "y")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_values(table: PictureTable, outputs: Sequence[str]) -> Iterator[tuple[Path, list[float]]]:
    columns = _value_columns(table, outputs)
    for row in table.rows:
        if table.header and len(row.cells) > len(table.header):
            raise InputError(
                f"{table.place(row)} has more cells than the header; write decimals with a point."
            )
    _refuse_doubtful_commas(table, columns)
    for row in table.rows:
        yield table.file(row), [to_number(cell(row, n), table.place(row)) for n in columns]


def to_number(text: str, place: str) -> float:
    """Reads a finite number with a decimal point or a decimal comma."""
    plain = _plain(text)
    if not _NUMBER.fullmatch(plain) or not math.isfinite(value := float(plain.replace(",", "."))):
        raise InputError(f"{place}: the model is a regression, and {text!r} is no plain number.")
    return value


def _value_columns(table: PictureTable, outputs: Sequence[str]) -> list[int]:
    """Finds each output's column: by its heading, or else as one of just enough with numbers."""
    named = [n for name in outputs if (n := table.headed(name)) is not None]
    if len(set(named)) == len(outputs):
        return named
    if len(outputs) == 1 and (column := table.headed(*VALUE_HEADINGS)) is not None:
        return [column]
    # pandas and R write a row's number under no heading, before the other columns.
    first = 1 if table.header and not table.header[0] else 0
    columns = [n for n in table.other_columns if n >= first]
    if len(columns) > len(outputs):
        columns = [n for n in columns if any(_is_number(cell(row, n)) for row in table.rows)]
    if len(columns) != len(outputs) or named:
        raise InputError(
            f"{table.path} has {len(columns)} columns of values; add a header that names one for "
            f"each of the model's outputs: {', '.join(outputs)}."
        )
    return columns


def _refuse_doubtful_commas(table: PictureTable, columns: list[int]) -> None:
    """`1,234` has a decimal comma only where another number shows that the table uses them."""
    cells = [(row, _plain(cell(row, n))) for row in table.rows for n in columns]
    commas = [(row, text) for row, text in cells if "," in text and _is_number(text)]
    if commas and all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in commas):
        row, text = commas[0]
        raise InputError(
            f"{table.place(row)}: the comma in {text} may mark decimals or thousands; write it "
            "with a decimal point, or with no mark."
        )


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(text)))


def _plain(text: str) -> str:
    return text.replace("\N{MINUS SIGN}", "-")
