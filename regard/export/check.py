"""Compares exported graphs with their oracle, through the engine that will serve them."""

import math
from pathlib import Path

import numpy as np

from regard.export.recipe import Recipe
from regard.manifest import Check, Classification, Precision
from regard.runtime.devices.cores import usable_cores
from regard.runtime.devices.device import Device
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.golden import distance
from regard.runtime.lanes import make_engine
from regard.runtime.vision.classifier import probabilities

FP32_LIMIT = 1e-3


def check(recipe: Recipe, folder: Path, precision: Precision) -> Check:
    # The precisions that a GPU may run are checked in its way: batched and padded.
    device = Device("cpu", "the export check", usable_cores(), batched=precision != "int8")
    engine = make_engine(Runner(Sessions(folder, precision, device)), recipe.spec)
    actual, expected = (
        np.concatenate([each.reshape(-1, each.shape[-1]) for each in logits], dtype=np.float32)
        for logits in (map(engine.score, recipe.cases), [case["logits"] for case in recipe.cases])
    )
    limit = FP32_LIMIT if precision == "fp32" else recipe.reduced_limit
    agreement = float(np.mean(actual.argmax(1) == expected.argmax(1)))
    if not math.isfinite(found := distance(actual, expected, recipe.least_spread)):
        return Check(
            distance=None,
            limit=limit,
            max_probability_error=None,
            top_agreement=agreement,
            passed=False,
        )
    scores = recipe.spec.scores if isinstance(recipe.spec, Classification) else "softmax"
    error = float(np.abs(probabilities(actual, scores) - probabilities(expected, scores)).max())
    return Check(
        distance=found,
        limit=limit,
        max_probability_error=error,
        top_agreement=agreement,
        passed=found <= limit and (precision != "fp32" or error <= FP32_LIMIT),
    )
