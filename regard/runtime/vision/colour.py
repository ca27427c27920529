"""Brings a decoded picture to the 8-bit sRGB that a person sees."""

import functools
import io
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageCms

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.vision.depth import to_eight_bits

Change = Callable[[Image.Image], Image.Image]

STRIP_PIXELS = 2**20
MAX_PROFILE_BYTES = 4 * 2**20
# A profile that moves no channel by more than this is sRGB under another name.
SRGB_TOLERANCE = 2


def to_plain_mode(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    """Make a picture opaque and 8-bit L, RGB or CMYK: modes that resize and take a profile."""
    if image.mode.startswith(("I", "F")):
        image = _in_strips(image, to_eight_bits(image))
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
    for top in interruptible(range(0, image.height, rows)):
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


def _transform_for(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    usable = isinstance(profile, bytes) and 0 < len(profile) <= MAX_PROFILE_BYTES
    return _transform(profile, image.mode) if usable else None


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build a profile's transform to sRGB, or None if it is sRGB, damaged or for another mode."""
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
