"""Golden vectors: inputs with PyTorch's outputs, replayed wherever a bundle is about to serve."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.bundle import Bundle
from regard.manifest import GOLDEN_FILE
from regard.runtime.devices.runner import Arrays

# A replay has fewer inputs than the export's check, so its distance varies more.
REPLAY_MARGIN = 2.0


def read_golden(bundle: Bundle) -> Arrays:
    """Read the inputs of an engine's `score`, the expected `logits`, and their `least_spread`.

    A model with no head has the expected `embedding` in place of logits.
    """
    with np.load(io.BytesIO(bundle.read(GOLDEN_FILE))) as arrays:
        return dict(arrays)


def golden_distance(actual: NDArray[Any], golden: Arrays) -> float:
    """Measure how far an engine's `score` for the golden inputs lies from PyTorch's."""
    if "logits" in golden:
        return distance(actual, golden["logits"], float(golden["least_spread"]))
    return embedding_distance(actual, golden["embedding"])


def embedding_distance(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Return the largest error of any embedding, as a share of that embedding's length.

    At a distance of d, every cosine is at least sqrt(1 - d * d). NaN passes no limit.
    """
    errors = np.linalg.norm(actual.astype(np.float64) - expected, axis=-1)
    lengths = np.linalg.norm(expected, axis=-1).clip(min=np.finfo(np.float32).eps)
    return float((errors / lengths).max())


def distance(actual: NDArray[Any], expected: NDArray[Any], least_spread: float = 0) -> float:
    """The root-mean-square error of logits, as a share of their spread. NaN passes no limit."""
    error = actual.astype(np.float64) - expected
    if expected.shape[-1] > 1:
        # A softmax ignores what all of a row's logits share.
        error, expected = (x - x.mean(-1, keepdims=True) for x in (error, expected))
    spread = max(root_mean_square(expected), least_spread, float(np.finfo(np.float32).eps))
    return root_mean_square(error) / spread


def root_mean_square(array: NDArray[Any]) -> float:
    return float(np.sqrt(np.square(array).mean()))
