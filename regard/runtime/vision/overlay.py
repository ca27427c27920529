"""Draws an attention map over its picture."""

import functools
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from regard.manifest import Preprocessing
from regard.runtime.vision.colour import to_srgb
from regard.runtime.vision.inputs import Source
from regard.runtime.vision.pictures import Box, decode, scaled
from regard.settings import ModelSettings

MAX_SIDE = 2048
# Points along the colour map inferno, by van der Walt and Smith.
INFERNO = "#000004 #210c4a #57106e #8a226a #bc3754 #e45a31 #f98e09 #f9cb35 #fcffa4"
MAP_OPACITY = 0.6
# Of the part that the model did not see.
CROPPED_BRIGHTNESS = 0.15


@functools.cache
def colour_map() -> list[int]:
    """256 colours in even steps of lightness, as a flat palette."""
    anchors = np.array([ImageColor.getrgb(each) for each in INFERNO.split()], np.uint8)
    lightness = np.asarray(Image.fromarray(anchors[None]).convert("LAB"))[0, :, 0]
    steps = np.linspace(lightness[0], lightness[-1], 256)
    channels = [np.interp(steps, lightness, channel) for channel in anchors.T]
    return list(np.stack(channels, 1).round().astype(int).ravel().tolist())


def draw_overlay(
    source: Source,
    cells: Sequence[Sequence[float]],
    box: Box,
    preprocessing: Preprocessing,
    limits: ModelSettings,
    max_side: int,
    most_pixels: float = math.inf,
) -> bytes:
    """A PNG of the upright picture. It is grey, so that all colour is the map's."""
    image, upright_size = decode(source, preprocessing, limits, max_side, most_pixels)
    if image is source:  # the caller's own
        image = image.copy()
    image.thumbnail((max_side, max_side))
    grey = to_srgb(image).convert("L").convert("RGB")
    left, top, right, bottom = map(round, scaled(box, upright_size, grey.size))
    seen = grey.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    levels = Image.fromarray((np.array(cells) * 255).round().astype(np.uint8))
    heat = levels.resize(seen.size, Image.Resampling.BICUBIC)
    heat.putpalette(colour_map())
    canvas = Image.blend(Image.new("RGB", grey.size), grey, CROPPED_BRIGHTNESS)
    canvas.paste(Image.blend(seen, heat.convert("RGB"), MAP_OPACITY), (left, top))
    canvas.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
