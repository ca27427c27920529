"""Golden vectors: inputs with PyTorch's logits, replayed wherever a bundle is about to serve."""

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
    """The inputs of an engine's `score`, the expected `logits`, and their `least_spread`."""
    with np.load(io.BytesIO(bundle.read(GOLDEN_FILE))) as arrays:
        return dict(arrays)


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
