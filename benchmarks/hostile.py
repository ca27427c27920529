"""Inputs within the limits on size that are built to cost far more than their size suggests."""

import io
import struct
import zlib

from PIL import Image

LIMIT = 1_000_000


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def repeated_scans(count, side=2000):
    data = saved(Image.new("L", (side, side), 99), "JPEG", progressive=True)
    last = data.rindex(b"\xff\xda")
    return data[:last] + data[last:-2] * count + data[-2:]


def jpeg_with(marker, contents, count=1):
    data = saved(Image.new("RGB", (8, 8), "red"), "JPEG")
    segment = struct.pack(">BBH", 0xFF, marker, len(contents) + 2) + contents
    return data[:2] + segment * count + data[2:]


def png_with(kind, contents, count=1):
    data = saved(Image.new("RGB", (8, 8), "red"), "PNG")
    chunk = struct.pack(">I", len(contents)) + kind + contents
    chunk += struct.pack(">I", zlib.crc32(kind + contents))
    return data[:33] + chunk * count + data[33:]


def run_length_bmp(runs, side=8):
    header = struct.pack("<IiiHHIIiiII", 40, side, side, 1, 8, 1, len(runs), 0, 0, 256, 0)
    start = 14 + len(header) + 1024
    return struct.pack("<2sI4xI", b"BM", start + len(runs), start) + header + bytes(1024) + runs


def tiff(entries, payload):
    """A little-endian TIFF whose payload starts at byte 8. Entries are tag, type, count, value."""
    directory = b"".join(struct.pack("<HHII", *entry) for entry in sorted(entries))
    start = struct.pack("<4sI", b"II*\0", 8 + len(payload))
    return start + payload + struct.pack("<H", len(entries)) + directory + bytes(4)


def grey_tiff(side, *entries, payload):
    sizes = [(256, 4, 1, side), (257, 4, 1, side), (258, 3, 1, 8), (262, 3, 1, 1)]
    return tiff([*sizes, *entries], payload)


def overlapping_exif(tags, size):
    """Each of its entries points at the same bytes."""
    return tiff([(1000 + tag, 7, size, 8) for tag in range(tags)], bytes(size))


def avif_with(exif):
    """Pillow would parse the block as it saves, so it is put in afterwards."""
    harmless = tiff([(1000, 7, len(exif) - 26, 8)], bytes(len(exif) - 26))
    return saved(Image.new("RGB", (8, 8)), "AVIF", exif=harmless).replace(harmless, exif)


def huge_tile():
    pixels = zlib.compress(bytes(20_000**2), 1)
    layout = (322, 4, 1, 20_000), (323, 4, 1, 20_000), (324, 4, 1, 8), (325, 4, 1, len(pixels))
    return grey_tiff(8, (259, 3, 1, 8), *layout, payload=pixels)


def overlapping_strips():
    """There are far more than the picture needs, and each covers nearly all of it."""
    offsets = struct.pack("<400I", *range(8, 20_000_000, 50_000))
    layout = (273, 4, 400, 8), (278, 4, 1, 3999)
    return grey_tiff(4000, *layout, payload=offsets.ljust(36_000_000, b"\0"))


PICTURES = {
    "a scan 6,000 times": lambda: repeated_scans(6000),
    "30 MB of Exif segments": lambda: jpeg_with(0xE1, b"Exif\0\0" + bytes(65_000), 460),
    "30 MB of Photoshop resources": lambda: jpeg_with(
        0xED, b"Photoshop 3.0\0" + (b"8BIM" + bytes(8)) * 5400, 460
    ),
    "30 MB of JPEG tables": lambda: jpeg_with(0xDB, (b"\0" + b"\1" * 64) * 1000, 460),
    "overlapping Exif in a JPEG": lambda: jpeg_with(
        0xE1, b"Exif\0\0" + overlapping_exif(2700, 32_000)
    ),
    "overlapping Exif in a PNG": lambda: png_with(b"eXIf", overlapping_exif(4000, 10**6)),
    "overlapping Exif in an AVIF": lambda: avif_with(overlapping_exif(4000, 10**6)),
    "overlapping TIFF tags": lambda: overlapping_exif(4000, 10**6),
    "a profile 20,000 times": lambda: png_with(
        b"iCCP", b"a\0\0" + zlib.compress(bytes(10**6)), 20_000
    ),
    "a run-length BMP of zeros": lambda: run_length_bmp(bytes(6 * 10**6)),
    "a run-length BMP of short rows": lambda: run_length_bmp(b"\1\0\0\0" * 8000, side=8000),
    "ten million TIFF strips": lambda: grey_tiff(
        8, (273, 1, 10**7, 8), (278, 4, 1, 1), payload=bytes(range(100)) * 10**5
    ),
    "TIFF strips that overlap": overlapping_strips,
    "a tile far larger than its TIFF": huge_tile,
}

MARKS = "a" + "\u0323\u0301" * 50_000
FLAGS = "🇩🇪" * 25_000
TEXTS = {
    "100,000 marks": ("/translate", {"q": MARKS}),
    "a million marks": ("/translate", {"q": "a" + "\u0301\u0323" * (LIMIT // 2 - 1)}),
    "marks, raw": ("/translate", {"q": MARKS, "format": "raw"}),
    "flags": ("/translate", {"q": FLAGS}),
    "flags in a sentence": ("/translate", {"q": f"Go {FLAGS} team."}),
    "a million flags": ("/translate", {"q": FLAGS * 20}),
    "flags, to detect": ("/detect", {"q": FLAGS}),
    "a million flags, to detect": ("/detect", {"q": FLAGS * 20}),
    "a glossary that swells": (
        "/translate",
        {"q": "x " * 59_000, "glossary": {"x": "🎉" * 200}, "alternatives": 7},
    ),
    "a glossary of near misses": (
        "/translate",
        {"q": "東" * 100_000, "glossary": {"東" * 196 + f"{n:04}": "a" for n in range(1000)}},
    ),
    "a million characters, raw": ("/translate", {"q": "word " * (LIMIT // 5), "format": "raw"}),
    "one word": ("/translate", {"q": "a" * LIMIT}),
    "one accented word": ("/translate", {"q": "é" * LIMIT}),
    "attention between emoji": ("/attention/text", {"q": ("a" + "🎉 " * 200 + "a\n") * 240}),
}
