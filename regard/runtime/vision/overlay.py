"""Draws an attention map over its picture."""

import functools
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from regard.runtime.vision.colour import to_srgb
from regard.runtime.vision.pictures import Box, Decoded, scaled

MAX_SIDE = 2048
# Points along the colour map inferno, by van der Walt and Smith.
INFERNO = "#000004 #210c4a #57106e #8a226a #bc3754 #e45a31 #f98e09 #f9cb35 #fcffa4"
MAP_OPACITY = 0.6
# Of the part that the model did not see.
CROPPED_BRIGHTNESS = 0.15


@functools.cache
def colour_map() -> list[int]:
    """Make 256 colours in even steps of lightness, as a flat palette."""
    anchors = np.array([ImageColor.getrgb(each) for each in INFERNO.split()], np.uint8)
    lightness = np.asarray(Image.fromarray(anchors[None]).convert("LAB"))[0, :, 0]
    steps = np.linspace(lightness[0], lightness[-1], 256)
    channels = [np.interp(steps, lightness, channel) for channel in anchors.T]
    return list(np.stack(channels, 1).round().astype(int).ravel().tolist())


def has_enough_pixels(decoded: Decoded, max_side: int) -> bool:
    """Tell whether a picture that was decoded for the model can also lie under an overlay."""
    return max(decoded.image.size) >= min(max_side, max(decoded.upright_size))


def make_backdrop(decoded: Decoded, max_side: int) -> Decoded:
    """Shrink the picture and turn it grey, so that all colour in the overlay is the map's."""
    image = decoded.image
    if max(image.size) > max_side:
        scale = max_side / max(image.size)
        width, height = (max(round(side * scale), 1) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)
    return Decoded(to_srgb(image).convert("L"), decoded.upright_size)


def draw_overlay(backdrop: Decoded, cells: Sequence[Sequence[float]], box: Box) -> bytes:
    """Draw the map over its box of the picture, as a PNG."""
    grey, upright_size = backdrop.image.convert("RGB"), backdrop.upright_size
    left, top, right, bottom = map(round, scaled(box, upright_size, grey.size))
    seen = grey.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    levels = Image.fromarray((np.array(cells) * 255).round().astype(np.uint8))
    heat = levels.resize(seen.size, Image.Resampling.BICUBIC)
    heat.putpalette(colour_map())
    canvas = Image.blend(Image.new("RGB", grey.size), grey, CROPPED_BRIGHTNESS)
    canvas.paste(Image.blend(seen, heat.convert("RGB"), MAP_OPACITY), (left, top))
    canvas.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
