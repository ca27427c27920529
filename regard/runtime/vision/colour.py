"""Brings a decoded picture to the 8-bit sRGB that a person sees."""

import functools
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, TiffImagePlugin

Change = Callable[[Image.Image], Image.Image]

STRIP_PIXELS = 2**20
MAX_PROFILE_BYTES = 4 * 2**20
# A profile that moves no channel by more than this is sRGB under another name.
SRGB_TOLERANCE = 2


def to_plain_mode(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    """Opaque, 8 bits deep, and in L, RGB or CMYK: the modes that resize and take a profile."""
    if image.mode.startswith(("I", "F")):
        image = _in_strips(image, _to_eight_bits(image))
    if image.has_transparency_data:
        return _in_strips(image, functools.partial(_lay_over, background=background))
    if image.mode == "CMYK" and _transform_for(image):
        return image
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_srgb(image: Image.Image) -> Image.Image:
    """Apply its colour profile. That is slow, so it comes after resizing where it can."""
    if transform := _transform_for(image):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    rows = max(STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _in_strips(image: Image.Image, change: Change) -> Image.Image:
    """Change each pixel. The copies that this takes are then of a strip, not of the whole."""
    changed = ((top, change(strip)) for top, strip in _strips(image))
    _, first = next(changed)
    whole = Image.new(first.mode, image.size)
    whole.info = first.info
    for top, strip in itertools.chain([(0, first)], changed):
        whole.paste(strip, (0, top))
    return whole


def _lay_over(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    overlay = image.convert("LA" if image.mode in ("L", "LA", "1") else "RGBA")
    colours = to_srgb(overlay.convert(overlay.mode.removesuffix("A")))
    result = Image.new("RGB", image.size, background)
    result.paste(colours, mask=overlay.getchannel("A"))
    return result


def _to_eight_bits(image: Image.Image) -> Change:
    """`convert` would clip deep greys at 255, and not scale them."""

    def values(strip: Image.Image) -> NDArray[Any]:
        return np.nan_to_num(np.asarray(strip, np.float32), posinf=0, neginf=0)

    if image.mode.startswith("I;16"):
        tiff = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2
        [bits] = tiff[TiffImagePlugin.BITSPERSAMPLE] if tiff else [16]
        low, scale, rounding = 0, 2.0 ** (8 - bits), 0.0
    else:  # wide integers and floats have no set range: 0 to 1 is usual, and 0 to 255
        ends = np.array([(x.min(), x.max()) for x in (values(s) for _, s in _strips(image))])
        low, high = min(ends.min(), 0), ends.max()
        scale, rounding = 255 / ((1 if high <= 1 else max(high, 255)) - low), 0.5

    def change(strip: Image.Image) -> Image.Image:
        result = Image.fromarray(((values(strip) - low) * scale + rounding).astype(np.uint8))
        result.info["icc_profile"] = image.info.get("icc_profile")
        if (clear := image.info.get("transparency")) is not None:
            result.putalpha(Image.fromarray(np.asarray(strip) != clear))
        return result

    return change


def _transform_for(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    usable = isinstance(profile, bytes) and 0 < len(profile) <= MAX_PROFILE_BYTES
    return _transform(profile, image.mode) if usable else None


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB, and for a profile that is damaged or does not fit the picture's mode."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    levels = np.linspace(0, 255, 16).astype(np.uint8)
    chart = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(64, 64, 3))
    chart = chart.convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None
