"""Walks a JPEG's segments, so that none can cost more than the picture is worth."""

import re
from collections import Counter
from collections.abc import Iterator

from regard.errors import LimitError
from regard.runtime.scheduling.cancellation import stop_if_abandoned

SIGNATURE = b"\xff\xd8\xff"
MAX_SEGMENTS = 65_536
MAX_TABLE_BYTES = 256 * 1024

_START_OF_IMAGE, _END_OF_IMAGE, _START_OF_SCAN = 0xD8, 0xD9, 0xDA
# Frame headers and coding tables.
_TABLES = {*range(0xC0, 0xC8), *range(0xC9, 0xD0), 0xDB, 0xDD}
# The metadata that decides colours or orientation, with the most segments that real files have.
_METADATA = {
    b"JFIF": 4,
    b"Adobe": 4,
    b"Exif\0\0": 16,
    b"ICC_PROFILE\0": 255,
    b"http://ns.adobe.com/xap/1.0/\0": 4,
}
_METADATA_KIND = re.compile(b"|".join(map(re.escape, _METADATA)))
# Restart markers and stuffed bytes belong to a scan's data.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
# One search holds the interpreter.
_SEARCH_BYTES = 2**20


def without_spare_metadata(data: bytes) -> tuple[bytes, int]:
    """Drop the header segments that do not matter, and count the first scan's channels.

    Pillow parses every segment, and some kinds in quadratic time.
    """
    kept, seen, table_bytes = [data[:2]], Counter[bytes](), 0
    for marker, start, end in _segments(data):
        if marker == _START_OF_SCAN:
            channels = int.from_bytes(data[start + 4 : start + 5])
            if sum(map(len, kept)) == start:  # nothing was dropped
                return data, channels
            return b"".join([*kept, memoryview(data)[start:]]), channels
        if marker in _TABLES:
            kept.append(data[start:end])
            if (table_bytes := table_bytes + end - start) > MAX_TABLE_BYTES:
                raise LimitError(
                    f"The JPEG's tables are past the limit of {MAX_TABLE_BYTES} bytes."
                )
        elif 0xE0 <= marker <= 0xEF and (kind := _METADATA_KIND.match(data, start + 4, end)):
            seen[kind[0]] += 1
            if seen[kind[0]] <= _METADATA[kind[0]]:
                kept.append(data[start:end])
    raise ValueError("The JPEG ends before its first scan.")


def count_scans(data: bytes) -> int:
    """Count the scans. Each is a pass over the whole picture, however few bytes it has."""
    scans = 0
    for marker, _, _ in _segments(data):
        if marker == _END_OF_IMAGE:  # a second picture or a video may follow
            break
        if marker == _START_OF_SCAN:
            scans += 1
    return scans


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each segment's marker, start and end."""
    position = 2
    for _ in range(MAX_SEGMENTS):
        while not (found := _MARKER.search(data, position, position + _SEARCH_BYTES + 1)):
            stop_if_abandoned()
            if (position := position + _SEARCH_BYTES) >= len(data):
                return
        marker, position = found[0][1], found.end()
        if marker not in (_START_OF_IMAGE, _END_OF_IMAGE):
            position += int.from_bytes(data[position : position + 2])
        yield marker, found.start(), position
    raise LimitError(f"The JPEG is past the limit of {MAX_SEGMENTS} segments.")
