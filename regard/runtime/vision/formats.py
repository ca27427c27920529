"""Opens a picture's file, and evens out what is peculiar to a format."""

import contextlib
import io
import math

import pi_heif
from PIL import Image, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from regard.errors import LimitError
from regard.settings import ModelSettings

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# The C library returns blocks of this size to the system. Smaller ones it keeps for each thread.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# Memory goes by the row and the column too, so a thin picture would cost far more than its area.
MAX_SIDE_PIXELS = 65_535
MAX_READS = 500_000
JPEG_SIGNATURE, JPEG_SCAN = b"\xff\xd8\xff", b"\xff\xda"
# Pillow scales a PNG's samples to 8 bits, but not the value that marks transparency.
TRANSPARENCY_SCALES = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


class _RationedFile(io.BytesIO):
    """Pillow reads a file's markers and chunks in Python, and keeps them, however many."""

    reads_left: float = MAX_READS

    def read(self, size: int | None = -1) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise LimitError(f"The picture's file is past the limit of {MAX_READS} pieces.")
        return super().read(size)


class _FirstWebPFrame(WebPImagePlugin.WebPImageFile):
    def load_prepare(self) -> None:
        vars(self).pop("_decoder", None)  # it keeps two more copies of the pixels, for later frames
        super().load_prepare()


def has_known_signature(data: bytes) -> bool:
    return any(accepts and accepts(data[:16]) for _, accepts in (Image.OPEN[x] for x in FORMATS))


def open_picture(data: bytes, limits: ModelSettings) -> tuple[Image.Image, bool]:
    """Read the header alone, and refuse a picture that is past its limit.

    Also says whether it streams: decodes scaled down without holding all its coefficients.
    """
    file, streams = _RationedFile(data), False
    limit = limits.max_megapixels
    with contextlib.suppress(Image.DecompressionBombError):
        if data.startswith(JPEG_SIGNATURE):
            # `Image.open` has a lower limit, which is the whole process's and not ours to lift.
            image: ImageFile.ImageFile = JpegImagePlugin.JpegImageFile(file)
            # The first scan's header ends here. It lists every channel only if no scan follows.
            channels = len(image.getbands())
            header = JPEG_SCAN + bytes([0, 6 + 2 * channels])
            one_scan = data.endswith(header, 0, file.tell() - 4 - 2 * channels)
            image.decodermaxblock = len(data)  # each block would take the interpreter again
            streams = one_scan and not image.info.get("progressive")
            limit = limits.max_jpeg_megapixels if streams else limit
        elif data.startswith(b"WEBP", 8):
            image = _FirstWebPFrame(file)
        else:
            image = Image.open(file, formats=FORMATS)
        if image.format == "BMP":  # compressed, it is read a run of pixels at a time
            file.reads_left = math.inf
        if max(image.size) > MAX_SIDE_PIXELS:
            raise LimitError(f"The picture is past the limit of {MAX_SIDE_PIXELS} pixels a side.")
        if image.width * image.height <= limit * 1_000_000:
            return image, streams
    raise LimitError(f"The picture is past the limit of {limit} megapixels.")


def make_as_shown(image: PngImagePlugin.PngImageFile) -> None:
    if image.info.get("default_image"):  # a still for viewers that cannot play the animation
        image.seek(1)
    if "transparency" in image.info and (scale := TRANSPARENCY_SCALES.get(str(image.tile[0].args))):
        clear = image.info["transparency"]
        grey = isinstance(clear, int)
        image.info["transparency"] = clear * scale if grey else tuple(int(x * scale) for x in clear)
