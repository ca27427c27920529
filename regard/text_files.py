"""Reads users' text, saved with or without a byte order mark and with any line ends."""

import io
from pathlib import Path

from regard.errors import InputError


def decode_text(data: bytes, name: object = "The text") -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 at byte {error.start}; save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """The stripped lines, up to the last that is not blank."""
    text = decode_text(path.read_bytes(), path).rstrip()
    return [line.strip() for line in io.StringIO(text, newline=None)]
