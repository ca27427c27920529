"""From a file's bytes to the pixels that a model takes."""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from regard.errors import InputError, LimitError
from regard.manifest import Preprocessing
from regard.settings import ModelSettings

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# A large JPEG decodes scaled down, but to no less than this many times the model's size.
# With less, a heavily compressed photo's score can move by more than 0.02.
DRAFT_MARGIN = 4
# Below this a full decode is quick anyway, and exact.
DRAFT_FLOOR_PIXELS = 512
JPEG_SIGNATURE = b"\xff\xd8\xff"
# By EXIF orientation. `ImageOps.exif_transpose` would also rewrite metadata that nothing reads.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FIRST_SIDEWAYS_ORIENTATION = 5


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: NDArray[np.uint8]
    """[height, width, 3] at the model's size."""
    upright_size: tuple[int, int]
    """The width and height of the file's picture, as a person sees it."""


def find_pictures(path: Path) -> list[Path]:
    """A file itself, or all that is named like a picture in a folder and below it."""
    if not path.is_dir():
        return [path]
    # Formats that cannot be read are listed too: an error is better than a silent gap.
    suffixes = {*Image.registered_extensions(), ".heic", ".heif"} - {".pdf", ".h5", ".hdf"}
    files = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in suffixes)
    if not files:
        raise InputError(f"{path} holds no pictures.")
    return files


def prepare(data: bytes, preprocessing: Preprocessing, limits: ModelSettings) -> Picture:
    image, upright_size = decode(data, preprocessing, limits)
    size = preprocessing.width, preprocessing.height
    resized = image.resize(size, Image.Resampling[preprocessing.resample.upper()])
    return Picture(np.asarray(resized), upright_size)


def decode(
    data: bytes, preprocessing: Preprocessing, limits: ModelSettings
) -> tuple[Image.Image, tuple[int, int]]:
    """The upright RGB picture, and the size that it has when not scaled down."""
    if not data:
        raise InputError("The picture is empty.")
    try:
        image = _open(data, limits)
        width, height = image.size
        least = max(
            DRAFT_MARGIN * max(preprocessing.width, preprocessing.height), DRAFT_FLOOR_PIXELS
        )
        image.draft(None, (least, least))
        # Pillow turns a TIFF by itself: it reports the upright size, and loading drops the tag.
        image.load()
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in TURNS:
            image = image.transpose(TURNS[orientation])
            if orientation >= FIRST_SIDEWAYS_ORIENTATION:
                width, height = height, width
        return _to_rgb(image), (width, height)
    except UnidentifiedImageError as error:
        raise InputError(f"The file is not a picture in any of {', '.join(FORMATS)}.") from error
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # decoders report bad files with many kinds of exception
        raise InputError("The picture is cut off or damaged.") from error


def _open(data: bytes, limits: ModelSettings) -> Image.Image:
    """Read the header alone, and refuse a picture that is past its limit."""
    limit = limits.max_megapixels
    with contextlib.suppress(Image.DecompressionBombError):
        if data.startswith(JPEG_SIGNATURE):
            # `Image.open` has a lower limit, which is the whole process's and not ours to lift.
            image: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
            limit = limit if image.info.get("progressive") else limits.max_jpeg_megapixels
        else:
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height <= limit * 1_000_000:
            return image
    raise LimitError(f"The picture is past the limit of {limit} megapixels.")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # `convert` would clip 16-bit greys at 255 and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        overlay = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
    return image if image.mode == "RGB" else image.convert("RGB")
