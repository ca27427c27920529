"""Writes CSV whose texts a spreadsheet keeps as text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

TEXT_MARK = "'"

# A formula, an error value such as #N/A, or the mark itself, which could otherwise not be undone.
_SPECIAL_START = re.compile(r"[\t\r\n]|\s*[-=+@#']")
_WORD = re.compile(r"[^\W\d_]+")
# The only words that a number, a date or a time can hold, as in 1e5, 3 May or 9:30 pm.
_WORD_OF_A_VALUE = re.compile(
    r"[etz]|[ap]m?|st|nd|rd|th|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?"
    r"|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
)


def to_csv(rows: Iterable[Sequence[str | float]]) -> bytes:
    """Write rows as UTF-8. Texts are quoted, so that no other separator can split one."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode(errors="backslashreplace")  # a file's name may not be UTF-8


def as_text(cell: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run or convert, even in quotes."""
    plain = unicodedata.normalize("NFKC", cell).lower()  # full-width signs count too
    if _SPECIAL_START.match(plain) or _looks_like_a_value(plain):
        return TEXT_MARK + cell
    return cell


def _looks_like_a_value(text: str) -> bool:
    if text.strip() in ("true", "false"):
        return True
    has_digit = any(character.isdigit() for character in text)
    return has_digit and all(map(_WORD_OF_A_VALUE.fullmatch, _WORD.findall(text)))
