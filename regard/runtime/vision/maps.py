"""The mathematics of attention maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def rollout(layers: Sequence[NDArray[Any]], leading: int = 1, read: int = 1) -> NDArray[np.float32]:
    """How much of each patch reaches the head (Abnar and Zuidema, 2020).

    A layer is its attention averaged over heads, [tokens, tokens], with `leading` tokens before
    the patches. The head reads the first `read` tokens, or with none the patches.
    """
    share = np.zeros(len(layers[0]), np.float32)
    share[slice(read) if read else slice(leading, None)] = 1
    for attention in reversed(layers):
        # The residual connection carries half of each token past the attention.
        share = (share + share @ attention.astype(np.float32)) / 2
    return share[leading:]


def scale_to_unit(cells: NDArray[Any]) -> NDArray[np.float64]:
    """Lowest cell to 0 and highest to 1; a flat map is all zeros."""
    raised = cells.astype(np.float64) - float(cells.min())
    return np.asarray(raised / (raised.max() or 1))
