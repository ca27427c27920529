"""From a file's bytes to the pixels that a model takes."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from regard.errors import InputError, LimitError
from regard.manifest import Preprocessing
from regard.runtime.vision.colour import to_plain_mode, to_srgb
from regard.runtime.vision.formats import (
    check_size,
    has_known_signature,
    make_as_shown,
    open_picture,
    read_orientation,
)
from regard.runtime.vision.inputs import Source
from regard.settings import ModelSettings

Size = tuple[int, int]
Box = tuple[float, float, float, float]

# A large JPEG decodes scaled down, but to no less than this many times the model's size.
# With less, a heavily compressed photo's score can move by more than 0.02.
DRAFT_MARGIN = 4
# Below this a full decode is quick anyway, and exact.
DRAFT_FLOOR_PIXELS = 512
# A very long picture, resized whole, would take many times the memory of its crop.
MAX_CROPPED_AWAY = 32
# Up to these sizes a picture decodes in a few tens of milliseconds.
SMALL_PIXELS, SMALL_JPEG_PIXELS = 1_000_000, 4_000_000
DAMAGED = "The picture is cut off or damaged."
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
    box: Box
    """Left, top, right and bottom of the part that those show, in the upright picture."""


class Decoded(NamedTuple):
    image: Image.Image
    """The upright, opaque picture with its colour profile. A JPEG may be scaled down."""
    upright_size: Size
    """Its size when it is not scaled down."""


class OpenedPicture:
    """A picture whose header has been read and checked, and whose pixels are not decoded yet."""

    def __init__(
        self,
        source: Source,
        preprocessing: Preprocessing,
        limits: ModelSettings,
        longest_side: int = 0,
    ) -> None:
        """A JPEG will decode as large as the model needs, or as `longest_side` asks."""
        if not source or (isinstance(source, Image.Image) and not min(source.size)):
            raise InputError("The picture is empty.")
        self._source, self._background = source, preprocessing.background
        self.large_pixels = 0
        """What decoding it costs, if that is too much for the threads of small pictures."""
        with _decoding(source):
            if isinstance(source, Image.Image):
                check_size(source, limits.max_jpeg_megapixels)
                self._image, self._size = source, source.size
                return
            image, cost, streams = open_picture(source, limits)
            self._image, self._size = image, image.size
            image.draft(None, _least_size(image.size, preprocessing, longest_side))
        # A JPEG that streams costs little for the pixels that it skips, and less for the others.
        pixels = max(image.width * image.height, cost, len(source) // 4)
        if pixels > (SMALL_JPEG_PIXELS if streams else SMALL_PIXELS):
            self.large_pixels = pixels

    def decode(self) -> Decoded:
        """Decode the picture. This works once, so that no step keeps the one before it alive."""
        image, (width, height) = self._image, self._size
        del self._image
        with _decoding(self._source):
            if image is not self._source and isinstance(image, PngImagePlugin.PngImageFile):
                make_as_shown(image)
            # Pillow turns a TIFF by itself: it reports the upright size, and loading drops the tag.
            image.load()
            orientation = read_orientation(image)
            image = to_plain_mode(image, self._background)
            if orientation in TURNS:
                image = image.transpose(TURNS[orientation])
                if orientation >= FIRST_SIDEWAYS_ORIENTATION:
                    width, height = height, width
        return Decoded(image, (width, height))


def prepare(source: Source, preprocessing: Preprocessing, limits: ModelSettings) -> Picture:
    return fit_to_model(OpenedPicture(source, preprocessing, limits).decode(), preprocessing)


def fit_to_model(decoded: Decoded, preprocessing: Preprocessing) -> Picture:
    image, upright_size = decoded
    size = preprocessing.width, preprocessing.height
    resample = Image.Resampling[preprocessing.resample.upper()]
    resized, crop = resize_and_crop(upright_size, preprocessing)
    if preprocessing.grey:  # before the resize, as in training, so that both round alike
        image = to_srgb(image).convert("L")
    if resized == size:
        image = image.resize(size, resample)
    elif math.prod(resized) <= MAX_CROPPED_AWAY * math.prod(size):
        image = image.resize(resized, resample).crop(crop)
    else:  # resizing only the part that stays rounds a little differently
        image = image.resize(size, resample, scaled(crop, resized, image.size))
    image = image.convert("RGB") if preprocessing.grey else to_srgb(image)
    return Picture(np.asarray(image), scaled(crop, resized, upright_size))


def resize_and_crop(size: Size, preprocessing: Preprocessing) -> tuple[Size, Box]:
    """Find the size that a picture is resized to, and the box in that which the model sees."""
    if not (resizing := preprocessing.before_crop):
        whole_size = preprocessing.width, preprocessing.height
        return whole_size, (0, 0, *whole_size)
    width, height = resizing.width, resizing.height
    if resizing.keep_shape:
        # Libraries truncate the longer side, but timm rounds it where the crop is not square.
        whole = int if width == height else round
        if width * size[1] >= height * size[0]:
            height = whole(width * size[1] / size[0])
        else:
            width = whole(height * size[0] / size[1])
    halve = round if resizing.round_margins else int
    left, top = halve((width - preprocessing.width) / 2), halve((height - preprocessing.height) / 2)
    return (width, height), (left, top, left + preprocessing.width, top + preprocessing.height)


def _least_size(size: Size, preprocessing: Preprocessing, longest_side: int) -> Size:
    if longest_side:
        width, height = (side * longest_side // max(size) or 1 for side in size)
        return width, height
    wanted = preprocessing.before_crop or preprocessing
    least = max(DRAFT_MARGIN * max(wanted.width, wanted.height), DRAFT_FLOOR_PIXELS)
    return least, least


@contextlib.contextmanager
def _decoding(source: Source) -> Iterator[None]:
    """Turn the many kinds of exception with which decoders report a bad file into one."""
    try:
        yield
    except UnidentifiedImageError as error:
        if isinstance(source, bytes) and has_known_signature(source):
            raise InputError(DAMAGED) from error
        raise InputError(
            "The file is not a picture in JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC."
        ) from error
    except (LimitError, MemoryError):
        raise
    except Exception as error:
        raise InputError(DAMAGED) from error


def scaled(box: Box, old: Size, new: Size) -> Box:
    left, top, right, bottom = (edge * new[n % 2] / old[n % 2] for n, edge in enumerate(box))
    return left, top, right, bottom
