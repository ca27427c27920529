"""The pictures that a picture model's export is checked on, with its reference's answers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from regard.export import probes
from regard.export.recipe import in_batches
from regard.export.vision.oracles import Oracle
from regard.manifest import Preprocessing
from regard.runtime.devices.runner import Arrays
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

GOLDEN_PICTURES = 2


def make_cases(
    oracle: Oracle, preprocessing: Preprocessing, samples: Path | None
) -> tuple[list[Arrays], Arrays]:
    """Return the check's batches, and the golden one, which never holds a user's sample."""

    def case(files: Sequence[bytes]) -> Arrays:
        pixels = pixels_of(files, preprocessing)
        return {"pixels": pixels.numpy(), **oracle(files, pixels)}

    built_in = probes.built_in_pictures()
    pictures = probes.sample_pictures(samples, preprocessing) if samples else built_in
    golden = {name: x for name, x in case(built_in[:GOLDEN_PICTURES]).items() if name != "scores"}
    return [case(batch) for batch in in_batches(pictures)], golden


def pixels_of(files: Sequence[bytes], preprocessing: Preprocessing) -> Tensor:
    """Prepare picture files as the server does: uint8 [files, height, width, 3]."""
    pictures = [prepare(file, preprocessing, ModelSettings()) for file in files]
    return torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
