"""The mathematics of attention maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def rollout(layers: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    """How much of each patch reaches the class token (Abnar and Zuidema, 2020).

    A layer is its attention averaged over heads, [tokens, tokens], with the class token first.
    """
    share = np.zeros(len(layers[0]), np.float32)
    share[0] = 1
    for attention in reversed(layers):
        # The residual connection carries half of each token past the attention.
        share = (share + share @ attention.astype(np.float32)) / 2
    return share[1:]


def scale_to_unit(cells: NDArray[Any]) -> NDArray[np.float64]:
    """Lowest cell to 0 and highest to 1; a flat map is all zeros."""
    raised = cells.astype(np.float64) - float(cells.min())
    return np.asarray(raised / (raised.max() or 1))
