"""Compares exported graphs with their oracle, through the engine that will serve them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.errors import ModelError
from regard.export.recipe import Recipe
from regard.export.vision.embedding_check import EMBEDDING_LIMIT, check_embeddings
from regard.manifest import Check, Classification, Precision, Scores
from regard.runtime.devices.cores import usable_cores
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.engines import ModelEngine, make_engine
from regard.runtime.golden import REPLAY_MARGIN, distance, root_mean_square
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.predictions import to_scores

FP32_LIMIT = 1e-3


def check(recipe: Recipe, folder: Path, precision: Precision) -> Check:
    # The precisions that a GPU may run are checked in its way: batched and padded.
    device = Device("cpu", "the export check", usable_cores(), batched=precision != "int8")
    sessions = Sessions(GraphFiles.unchecked(folder, precision), device)
    engine = make_engine(Runner(sessions), recipe.spec)
    limit = FP32_LIMIT if precision == "fp32" else recipe.reduced_limit
    if not (isinstance(engine, PictureEngine) and "embedding" in recipe.golden):
        return _check_logits(recipe, engine, precision, limit)
    if "logits" not in recipe.golden:
        return check_embeddings(engine, recipe, limit)
    of_logits = _check_logits(recipe, engine, precision, limit)
    limit = FP32_LIMIT if precision == "fp32" else EMBEDDING_LIMIT
    return check_embeddings(engine, recipe, limit, of_logits)


def _check_logits(recipe: Recipe, engine: ModelEngine, precision: Precision, limit: float) -> Check:
    expected = _rows([case["logits"] for case in recipe.cases])
    try:
        actual = _rows([engine.score(case) for case in recipe.cases])
        replayed = 0.0 if precision == "fp32" else _replay(engine, recipe)
    except ModelError:  # a translator stops at the first number that is not finite
        actual, replayed = np.full_like(expected, np.nan), math.nan

    scores: Scores = "softmax"
    if isinstance(recipe.spec, Classification):
        scores, wanted = recipe.spec.scores, _rows([case["scores"] for case in recipe.cases])
    else:
        wanted = to_scores(expected, scores)
    found = distance(actual, expected, recipe.least_spread)
    if scores == "none":  # values such as ages lie far from 0, and that must not hide their error
        found = root_mean_square(actual - expected) / recipe.least_spread
    # A user's samples may be easier than the golden inputs, which must pass before it serves.
    found = float(np.maximum(found, replayed / REPLAY_MARGIN))
    if not math.isfinite(found):
        return Check(
            distance=None, limit=limit, max_probability_error=None, top_agreement=0, passed=False
        )
    errors = np.abs(to_scores(actual, scores) - wanted) / np.abs(wanted).clip(min=1)
    error = float(errors.max())
    return Check(
        distance=found,
        limit=limit,
        max_probability_error=error,
        top_agreement=float(np.mean(actual.argmax(1) == expected.argmax(1))),
        passed=found <= limit and (precision != "fp32" or error <= FP32_LIMIT),
    )


def _replay(engine: ModelEngine, recipe: Recipe) -> float:
    """Return the distance that a server will find when it replays the golden vectors."""
    return distance(engine.score(recipe.golden), recipe.golden["logits"], recipe.least_spread)


def _rows(batches: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([each.reshape(-1, each.shape[-1]) for each in batches], dtype=np.float32)
