"""The forms in which Python code holds a picture, brought to a file's bytes or a Pillow image."""

import os
import threading
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from regard.errors import InputError
from regard.runtime.vision.depth import OVERSHOOT, usual_white

PictureInput = bytes | str | os.PathLike[str] | BinaryIO | Image.Image | NDArray[Any]
Source = bytes | Image.Image
"""A file's contents, or pixels that are loaded already."""

# Pillow decodes an opened file on first use, and a batch may hold one image several times.
_loading = threading.Lock()


def read_input(picture: PictureInput) -> Source:
    if isinstance(picture, bytes | bytearray | memoryview):
        return bytes(picture)
    try:
        if isinstance(picture, str | os.PathLike):
            return Path(picture).read_bytes()
        if isinstance(picture, Image.Image):
            with _loading:
                picture.load()
            return picture
        if hasattr(picture, "read"):
            return bytes(picture.read())
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).removesuffix(".")
        raise InputError(f"The file cannot be read: {cause}.") from error
    if hasattr(picture, "__array__"):
        return _from_array(np.asarray(picture))
    raise InputError(
        "A picture is a file's bytes, a path, an open file, a Pillow image or an array, "
        f"not {type(picture).__name__}."
    )


def _from_array(pixels: NDArray[Any]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    grey = pixels.ndim == 2
    if not (grey or pixels.shape[2:] in ((3,), (4,))) or pixels.dtype.kind not in "buif":
        raise InputError(
            "An array must hold numbers as [height, width], or with 3 or 4 channels last; "
            f"this one is {pixels.dtype} {list(pixels.shape)}."
        )
    if not pixels.size:
        raise InputError("The picture is empty.")
    if pixels.dtype == np.uint8 or (grey and pixels.dtype in (np.uint16, np.bool_)):
        return Image.fromarray(pixels)
    if grey:  # scaled later, as a deep grey file is
        return Image.fromarray(pixels.astype(np.float32))
    if pixels.dtype == np.uint16:
        return Image.fromarray((pixels >> 8).astype(np.uint8))
    values = pixels.astype(np.float32)
    low, high = float(values.min()), float(values.max())
    white = 255 if pixels.dtype.kind in "iu" and high <= 255 else usual_white(values, high)
    if not white or not low >= -OVERSHOOT * white:
        raise InputError(
            f"An array's colours must run from 0 to 1 or from 0 to 255, not from {low:g} to "
            f"{high:g}; pass the picture before it is normalized."
        )
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
