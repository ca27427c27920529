"""Brings a decoded picture to the 8-bit sRGB that a person sees."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms, TiffImagePlugin

MAX_PROFILE_BYTES = 4 * 2**20
# A profile that moves no channel by more than this is sRGB under another name.
SRGB_TOLERANCE = 2


def to_plain_mode(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    """Opaque, 8 bits deep, and in L, RGB or CMYK: the modes that resize and take a profile."""
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        overlay = image.convert("LA" if image.mode in ("L", "LA", "1") else "RGBA")
        colours = to_srgb(overlay.convert(overlay.mode.removesuffix("A")))
        image = Image.new("RGB", image.size, background)
        image.paste(colours, mask=overlay.getchannel("A"))
    if image.mode == "CMYK" and _transform_for(image):
        return image
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def to_srgb(image: Image.Image) -> Image.Image:
    """Apply its colour profile. That is slow, so it comes after resizing where it can."""
    if transform := _transform_for(image):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """`convert` would clip deep greys at 255, and not scale them."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        tiff = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2
        [bits] = tiff[TiffImagePlugin.BITSPERSAMPLE] if tiff else [16]
        grey = (values >> (bits - 8)).astype(np.uint8)
    else:  # wide integers and floats have no set range: 0 to 1 is usual, and 0 to 255
        values = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float32)
        low, high = min(values.min(), 0), values.max()
        high = 1 if high <= 1 else max(high, 255)
        grey = ((values - low) * (255 / (high - low))).round().astype(np.uint8)
    result = Image.fromarray(grey)
    result.info["icc_profile"] = image.info.get("icc_profile")
    if (clear := image.info.get("transparency")) is not None:
        result.putalpha(Image.fromarray(values != clear))
    return result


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
