"""Scales greys of more than 8 bits to 8. Pillow's `convert` would clip them at 255."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin

# Resampling and sharpening leave values a little outside their range.
OVERSHOOT = 0.05
# Fractions that stay below this are not meant to run up to 255.
DIMMEST_WHITE = 32
# Of the pixels at each end, which may be strays.
OUTLYING_SHARE = 0.005
# A value this many times the others' spread away from them marks pixels that have no data.
NO_DATA_GAP = 8
SAMPLE_SIDE = 512


def to_eight_bits(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Return a function that scales any part of this picture to 8 bits."""
    if image.mode.startswith("I;16"):
        tiff = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2
        [bits] = tiff[TiffImagePlugin.BITSPERSAMPLE] if tiff else [16]
        low, high, rounding, no_data = 0.0, 255 * 2.0 ** (bits - 8), 0.0, []
    else:
        size = min(image.width, SAMPLE_SIDE), min(image.height, SAMPLE_SIDE)
        sample = np.asarray(image.resize(size, Image.Resampling.NEAREST), np.float64)
        sample = sample[np.isfinite(sample)]
        no_data = _no_data_values(sample)
        (low, high), rounding = _black_and_white(sample[~np.isin(sample, no_data)]), 0.5

    def change(strip: Image.Image) -> Image.Image:
        values = np.asarray(strip, np.float64)
        values = np.where(np.isfinite(values) & ~np.isin(values, no_data), values, low)
        levels = (values.clip(low, high) - low) * 255 / (high - low) + rounding
        result = Image.fromarray(levels.astype(np.uint8))
        result.info["icc_profile"] = image.info.get("icc_profile")
        if (clear := image.info.get("transparency")) is not None:
            result.putalpha(Image.fromarray(np.asarray(strip) != clear))
        return result

    return change


def usual_white(values: NDArray[Any], high: float) -> int | None:
    """Return 1 or 255, if values that reach up to `high` fit that range."""
    if high <= 1 + OVERSHOOT:
        return 1
    if high <= 255 * (1 + OVERSHOOT) and (high >= DIMMEST_WHITE or not (values % 1).any()):
        return 255
    return None


def _no_data_values(sample: NDArray[Any]) -> list[float]:
    """Find no-data values: a lowest or highest far from all others, as -9999 in a height map."""
    if not sample.size:
        return []
    lowest, highest = sample.min(), sample.max()
    others = sample[(sample > lowest) & (sample < highest)]
    if not others.size or not (spread := np.ptp(others)):
        return []
    marks = []
    # Zero is black, however bright the rest is.
    if lowest < min(others.min() - NO_DATA_GAP * spread, 0):
        marks.append(float(lowest))
    # And 1 or 255 is white, even in a picture that is dark otherwise.
    if highest > others.max() + NO_DATA_GAP * spread and highest not in (1, 255):
        marks.append(float(highest))
    return marks


def _black_and_white(sample: NDArray[Any]) -> tuple[float, float]:
    """Choose black and white for wide integers and floats, usually 0 and 1 or 0 and 255.

    Most pixels decide which it is, so that a few strays cannot turn the others black.
    """
    if not (lit := sample[sample != 0]).size:
        return 0, 1
    low, high = np.quantile(lit, [OUTLYING_SHARE, 1 - OUTLYING_SHARE])
    # What lies near the bulk is the picture's own, and no stray.
    reach = max(high, 0) - min(low, 0)
    near = lit[(lit >= low - reach) & (lit <= high + reach)]
    white = usual_white(lit, high) or float(near.max())
    return (0 if low >= -OVERSHOOT * white else float(near.min())), white
