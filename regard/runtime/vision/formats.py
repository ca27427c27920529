"""Opens a picture's file, and evens out what is peculiar to a format."""

import contextlib
import io
import math
from typing import Any, NamedTuple

import pi_heif
from PIL import (
    AvifImagePlugin,
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from regard.errors import LimitError
from regard.runtime.scheduling.cancellation import stop_if_abandoned
from regard.runtime.vision import jpeg, metadata
from regard.settings import ModelSettings

Image.preinit()
pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# The C library returns blocks of this size to the system. Smaller ones it keeps for each thread.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# Memory goes by the row and the column too, so a thin picture would cost far more than its area.
MAX_SIDE_PIXELS = 65_535
MAX_READS = 500_000
# Beyond the file's own size. A TIFF's strips may all point at the same bytes.
MAX_REREAD_BYTES = 2**30
MAX_JPEG_SCANS = 100
# Encoders write up to 18 scans, so a picture of the largest size may have this many.
SCANS_AT_FULL_SIZE = 24
USUAL_SCANS = 10
# Pillow decodes a run-length BMP in Python, at about this many times the usual cost.
RLE_COST = 16
MAX_RLE_MEGAPIXELS = 10
MAX_RLE_READS = 4_000_000
SIGNATURE_BYTES = 16
# Pillow scales a PNG's samples to 8 bits, but not the value that marks transparency.
TRANSPARENCY_SCALES = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


class Opened(NamedTuple):
    image: Image.Image
    """Its header has been read, but no pixel."""
    cost: int
    """Decoding it takes as long as this many pixels of a usual picture."""
    streams: bool = False
    """It is true if the picture decodes scaled down without keeping all its coefficients."""


class _RationedFile(io.BytesIO):
    """Limits the reads of a file, since Pillow walks any number of chunks in Python."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.most_reads, self._reads = MAX_READS, 0
        self._bytes_left = len(data) + MAX_REREAD_BYTES

    def read(self, size: int | None = -1) -> bytes:
        stop_if_abandoned()
        data = super().read(size)
        self._reads += 1
        self._bytes_left -= len(data)
        if self._reads > self.most_reads:
            raise LimitError(f"The picture's file is past the limit of {self.most_reads} pieces.")
        if self._bytes_left < 0:
            raise LimitError(
                f"The picture is past the limit of {MAX_REREAD_BYTES} bytes read twice."
            )
        return data


class _FirstWebPFrame(WebPImagePlugin.WebPImageFile):
    def load_prepare(self) -> None:
        vars(self).pop("_decoder", None)  # it keeps two more copies of the pixels, for later frames
        super().load_prepare()


def has_known_signature(data: bytes) -> bool:
    return any(_has_signature(data, format) for format in FORMATS)


def open_picture(data: bytes, limits: ModelSettings) -> Opened:
    """Read the header alone, and refuse a picture that is past a limit."""
    if data.startswith(jpeg.SIGNATURE):
        return _open_jpeg(data, limits)
    _check_metadata(data)
    file = _RationedFile(data)
    try:
        webp = data.startswith(b"WEBP", 8)
        image = _FirstWebPFrame(file) if webp else Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise _too_large(limits.max_megapixels) from None
    check_size(image, limits.max_megapixels)
    cost = image.width * image.height
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        cost = max(cost, _tiled_area(image))
        if cost > 2 * limits.max_megapixels * 1_000_000:
            raise _too_large(limits.max_megapixels)
    elif image.format == "BMP" and image.tile[0].codec_name == "bmp_rle":
        check_size(image, min(MAX_RLE_MEGAPIXELS, limits.max_megapixels))
        # A run takes two reads, and so does the end of a row.
        file.most_reads = min(MAX_READS + 2 * (cost + image.height), MAX_RLE_READS)
        cost = RLE_COST * max(cost, len(data))
    return Opened(image, cost)


def check_size(image: Image.Image, megapixels: int) -> None:
    if max(image.size) > MAX_SIDE_PIXELS:
        raise LimitError(f"The picture is past the limit of {MAX_SIDE_PIXELS} pixels a side.")
    if image.width * image.height > megapixels * 1_000_000:
        raise _too_large(megapixels)


def read_orientation(image: Image.Image) -> int:
    """Return a loaded picture's Exif orientation, which is 1 where it is upright."""
    try:
        if exif := image.info.get("exif"):
            metadata.check_tiff_directories(exif)
        elif text := image.info.get("Raw profile type exif"):  # in ImageMagick's PNGs
            metadata.check_tiff_directories(bytes.fromhex(text.split("\n", 3)[3]))
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except LimitError:
        raise
    except Exception:  # a viewer shows a picture whose metadata is damaged, and so do we
        return 1


def make_as_shown(image: PngImagePlugin.PngImageFile) -> None:
    if image.info.get("default_image"):  # a still for viewers that cannot play the animation
        image.seek(1)
    if "transparency" in image.info and (scale := TRANSPARENCY_SCALES.get(str(image.tile[0].args))):
        clear = image.info["transparency"]
        grey = isinstance(clear, int)
        image.info["transparency"] = clear * scale if grey else tuple(int(x * scale) for x in clear)


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Opens a JPEG without the size limit of `Image.open`, which the whole process shares."""

    def _read_dpi_from_exif(self) -> None:
        """Skip this step, which would parse the Exif block before it has been checked."""


def _open_jpeg(data: bytes, limits: ModelSettings) -> Opened:
    data, first_scan_channels = jpeg.without_spare_metadata(data)
    image = _Jpeg(io.BytesIO(data))
    image.decodermaxblock = len(data)  # each block would take the interpreter again
    pixels = image.width * image.height
    # The first scan has every channel only if no scan follows.
    if first_scan_channels == len(image.getbands()) and not image.info.get("progressive"):
        check_size(image, limits.max_jpeg_megapixels)
        return Opened(image, pixels // 16, streams=True)
    check_size(image, limits.max_megapixels)
    most = min(MAX_JPEG_SCANS, SCANS_AT_FULL_SIZE * limits.max_megapixels * 1_000_000 // pixels)
    if (scans := jpeg.count_scans(data)) > most:
        raise LimitError(f"The JPEG is past the limit of {most} scans for its size.")
    return Opened(image, pixels * max(scans // USUAL_SCANS, 1))


def _check_metadata(data: bytes) -> None:
    """Check the metadata that Pillow parses as it opens a file, before it does."""
    if data.startswith(metadata.PNG_SIGNATURE):
        metadata.check_png_chunks(data)
    elif data.startswith(metadata.TIFF_SIGNATURES):
        metadata.check_tiff_directories(data)
    elif _has_signature(data, "AVIF"):
        plugin: Any = AvifImagePlugin
        with contextlib.suppress(ValueError, RuntimeError, SyntaxError):  # a HEIC may start so too
            *_, exif, _, _ = plugin._avif.AvifDecoder(data, "auto", 1).get_info()
            metadata.check_tiff_directories(exif or b"")


def _has_signature(data: bytes, format: str) -> bool:
    _, accepts = Image.OPEN[format]
    return bool(accepts and accepts(data[:SIGNATURE_BYTES]))


def _tiled_area(image: TiffImagePlugin.TiffImageFile) -> int:
    """Count the pixels of all tiles, since each is decoded whole even at the picture's edge."""
    tags = image.tag_v2
    sides = (
        (tags[TiffImagePlugin.IMAGEWIDTH], tags.get(TiffImagePlugin.TILEWIDTH, 1)),
        (tags[TiffImagePlugin.IMAGELENGTH], tags.get(TiffImagePlugin.TILELENGTH, 1)),
    )
    return math.prod(math.ceil(side / tile) * int(tile) for side, tile in sides)


def _too_large(megapixels: int) -> LimitError:
    return LimitError(f"The picture is past the limit of {megapixels} megapixels.")
