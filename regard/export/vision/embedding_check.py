"""Compares an exported graph's embeddings with the reference's."""

import math
from collections.abc import Sequence

import numpy as np

from regard.export.recipe import Recipe
from regard.manifest import Check
from regard.runtime.devices.runner import Arrays
from regard.runtime.golden import REPLAY_MARGIN, embedding_distance
from regard.runtime.vision.engine import PictureEngine

# For a model whose logits have a limit too. A cosine of 0.99 allows a distance of 0.14, and the
# rest is room for pictures unlike the probes.
EMBEDDING_LIMIT = 0.1


def check_embeddings(
    engine: PictureEngine, recipe: Recipe, limit: float, of_logits: Check | None = None
) -> Check:
    """Check the embeddings, and add the result to that of the logits if the model has any."""
    found = _distance(engine, recipe.cases)
    if of_logits is None:  # a server then replays the golden embeddings, so those must pass too
        found = float(np.maximum(found, _distance(engine, [recipe.golden]) / REPLAY_MARGIN))
    if of_logits is None or not math.isfinite(found):
        return Check(
            distance=found if math.isfinite(found) else None,
            limit=limit,
            max_probability_error=None,
            top_agreement=None,
            passed=found <= limit,
        )
    passed = of_logits.passed and found <= limit
    return of_logits.model_copy(
        update={"embedding_distance": found, "embedding_limit": limit, "passed": passed}
    )


def _distance(engine: PictureEngine, cases: Sequence[Arrays]) -> float:
    actual = np.concatenate([engine.score(case, "embedding") for case in cases])
    return embedding_distance(actual, np.concatenate([case["embedding"] for case in cases]))
