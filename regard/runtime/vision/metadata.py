"""Refuses metadata that would take far more time or memory to read than its size suggests."""

import struct
from collections.abc import Iterator

from regard.errors import LimitError

MAX_DIRECTORY_ENTRIES = 65_535
MAX_NUMBER_BYTES = 2 * 2**20
# Entries may point at the same bytes, which are then copied for each.
MAX_SHARED_BYTES = 16 * 2**20
MAX_PNG_CHUNKS = 250_000
# Each may inflate to a megabyte.
MAX_COMPRESSED_CHUNKS = 256

TIFF_SIGNATURES = (b"II", b"MM")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

# The size of one value of each TIFF field type.
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}
_TYPE_BYTES |= {16: 8, 17: 8, 18: 8}
# BYTE, ASCII and UNDEFINED stay in one piece. Every other value becomes a Python object.
_STRING_TYPES = {1, 2, 7}
# StripOffsets and TileOffsets, which are read as numbers whatever their type.
_OFFSET_TAGS = {273, 324}
# The Exif, GPS and interoperability directories.
_POINTER_TAGS = {34665, 34853, 40965}
_BIG_TIFF = 43


def check_tiff_directories(block: bytes) -> None:
    """Refuse a TIFF file or an Exif block whose tags would cost too much to read."""
    block = block.removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")
    all_bytes = number_bytes = 0
    for tag, kind, size in _entries(block):
        all_bytes += size
        if kind not in _STRING_TYPES or tag in _OFFSET_TAGS:
            number_bytes += size
    if number_bytes > MAX_NUMBER_BYTES:
        raise LimitError(
            f"The picture's tags are past the limit of {MAX_NUMBER_BYTES} bytes of numbers."
        )
    if all_bytes > len(block) + MAX_SHARED_BYTES:
        raise LimitError(
            f"The picture's tags are past the limit of {MAX_SHARED_BYTES} repeated bytes."
        )


def check_png_chunks(data: bytes) -> None:
    position, compressed = len(PNG_SIGNATURE), 0
    for _ in range(MAX_PNG_CHUNKS):
        kind = data[position + 4 : position + 8]
        if kind in (b"IEND", b""):
            return
        if kind in (b"iCCP", b"zTXt", b"iTXt"):
            compressed += 1
        if compressed > MAX_COMPRESSED_CHUNKS:
            raise LimitError(
                f"The PNG is past the limit of {MAX_COMPRESSED_CHUNKS} profiles and texts."
            )
        position += 12 + int.from_bytes(data[position : position + 4])
    raise LimitError(f"The PNG is past the limit of {MAX_PNG_CHUNKS} chunks.")


def _entries(block: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the tag, type and byte size of each entry Pillow could read for the first picture.

    A damaged entry is left out, since the picture itself may be sound.
    """
    order = "<" if block.startswith(b"II") else ">"
    big = block[2:3] == bytes([_BIG_TIFF])
    offset_code, count_code = ("Q", "Q") if big else ("I", "H")
    entry = struct.Struct(f"{order}HH{offset_code}{offset_code}")
    offset_bytes, count_bytes = struct.calcsize(offset_code), struct.calcsize(count_code)

    def number(start: int, size: int) -> int:
        return int.from_bytes(block[start : start + size], "little" if order == "<" else "big")

    directories, seen = [number(offset_bytes, offset_bytes)], set[int]()
    budget = MAX_DIRECTORY_ENTRIES
    while directories:
        if (directory := directories.pop()) in seen:
            continue
        seen.add(directory)
        start = directory + count_bytes
        count = max(min(number(directory, count_bytes), (len(block) - start) // entry.size), 0)
        if (budget := budget - count) < 0:
            raise LimitError(f"The picture is past the limit of {MAX_DIRECTORY_ENTRIES} tags.")
        for place in range(start, start + count * entry.size, entry.size):
            tag, kind, values, offset = entry.unpack_from(block, place)
            size = values * _TYPE_BYTES.get(kind, 0)
            if size <= offset_bytes:  # the value then stands in place of its offset
                offset = place + entry.size - offset_bytes
            if size and offset + size <= len(block):
                yield tag, kind, size
                if tag in _POINTER_TAGS:
                    directories.append(number(offset, _TYPE_BYTES[kind]))
