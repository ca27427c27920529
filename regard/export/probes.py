"""The inputs that an export is checked on: built in, or the user's own samples."""

import io
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from regard.errors import ExportError, InputError
from regard.manifest import Preprocessing
from regard.runtime.vision.colour import to_srgb
from regard.runtime.vision.folders import find_pictures
from regard.runtime.vision.inputs import read_input
from regard.runtime.vision.pictures import OpenedPicture
from regard.settings import ModelSettings
from regard.text_files import read_lines

Sample = TypeVar("Sample")

MAX_SAMPLES = 32
PICTURE_SIZES = [(320, 240), (224, 224), (180, 400), (500, 333), (97, 131), (400, 400), (448, 256)]
SENTENCES = [
    "Good morning.",
    "The train leaves at seven.",
    "Where can I buy a ticket for the museum?",
    "She has worked as a doctor in this town since 1998.",
    "Prices rose by 3.5 percent last year, but wages did not follow.",
    "If it rains tomorrow, the children will stay at home and read their new books.",
    "The committee said on Monday that it would publish its report before the end of the month, "
    "although several members had asked for more time.",
]


def built_in_pictures(first_seed: int = 0) -> list[bytes]:
    return [
        _save(_dead_leaves(size, np.random.default_rng(seed)), "PNG" if seed % 2 else "JPEG")
        for seed, size in enumerate(PICTURE_SIZES, first_seed)
    ]


def sample_pictures(path: Path, preprocessing: Preprocessing) -> list[bytes]:
    """The user's pictures, saved again as decoded so that the oracle sees the same pixels."""
    pictures = []
    for file in _spread(find_pictures(path), path):
        try:
            image, _ = OpenedPicture(read_input(file), preprocessing, ModelSettings()).decode()
        except InputError as error:
            raise ExportError(f"{file}: {error}") from error
        pictures.append(_save(to_srgb(image), "BMP"))
    return pictures


def sample_sentences(path: Path) -> list[str]:
    return _spread([line for line in read_lines(path) if line], path)


def _spread(samples: list[Sample], path: Path) -> list[Sample]:
    if not samples:
        raise ExportError(f"{path} holds no samples.")
    return samples[:: -(-len(samples) // MAX_SAMPLES)]


def _dead_leaves(size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    """Overlapping discs of all sizes, which have the edges and contrast of a photo."""
    image = Image.new("RGB", size, "grey")
    draw = ImageDraw.Draw(image)
    palette = 0.7 * random.uniform(0, 255, (6, 1)) + 0.3 * random.uniform(0, 255, (6, 3))
    for radius in np.sort(3 / np.sqrt(random.uniform(1e-4, 1, 1500)))[::-1]:
        x, y = random.uniform(0, size)
        colour = (random.choice(palette) + random.normal(0, 25)).clip(0, 255).astype(int)
        draw.circle((x, y), radius, fill=tuple(colour.tolist()))
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1)))


def _save(image: Image.Image, format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()
