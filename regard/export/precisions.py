"""Writes a model's graphs at one precision, and keeps them if they pass the check."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from regard.errors import ExportError
from regard.export.check import check
from regard.export.graphs.writing import LOWERINGS, write_graphs
from regard.export.mixed_precision import affordable, keep_more
from regard.export.recipe import Recipe
from regard.export.sensitivity import Product, rate_products
from regard.manifest import Check, Precision

logger = logging.getLogger(__name__)

# How often more products are kept in floating point. The last round keeps all that it may.
MAX_ROUNDS = 3


def write_and_check(recipe: Recipe, folder: Path, precision: Precision) -> Check:
    """Write and check one precision. If it fails, it leaves no graphs behind."""
    logger.info("Writing and checking %s", precision)
    result = _attempt(recipe, folder, precision)
    if precision == "fp32" and not result.passed:
        raise ExportError(f"The fp32 graphs disagree with {recipe.oracle}: {result.describe()}.")
    if precision == "int8" and not result.passed:
        return _mix_precisions(recipe, folder, result)
    return result


def _mix_precisions(recipe: Recipe, folder: Path, result: Check) -> Check:
    """Keep ever more of the model in floating point, until int8 passes or too little is left."""
    if recipe.forward is None or result.distance is None:
        return result
    forward = recipe.forward
    # The cache goes first: it adds no multiply-adds, and no product could make up for its error.
    if any(trace.has_cache for trace in recipe.traces.values()):
        logger.info("Writing and checking int8 with its key-value cache in floating point")
        recipe = replace(recipe, hints=replace(recipe.hints, precise_cache=True))
        result = _attempt(recipe, folder, "int8")
        if result.passed:
            return result
    # A scale for each token costs far less than floating point, so fewer products need that.
    if recipe.hints.one_input_per_run:
        logger.info("Writing and checking int8 with a scale for each token")
        recipe = replace(recipe, hints=replace(recipe.hints, one_input_per_run=False))
        result = _attempt(recipe, folder, "int8")
    logger.info("Finding the matrix products that are most sensitive to int8")
    products = rate_products(forward, recipe.cases, recipe.traces, recipe.hints)
    kept: list[Product] = []
    for attempt in range(1, MAX_ROUNDS + 1):
        # The first round aims at a margin, even if those scales have brought a narrow pass.
        if (result.passed and kept) or result.distance is None:
            break
        more = keep_more(products, kept, *_deciding_distance(result))
        if attempt == MAX_ROUNDS:
            more = affordable(products)
        if len(more) == len(kept):
            break
        kept = more
        logger.info("Writing and checking int8 with %d products in floating point", len(kept))
        result = _attempt(recipe, folder, "int8", kept)
    return result


def _deciding_distance(result: Check) -> tuple[float, float]:
    """Return the distance to bring down, with its limit: the logits', unless only theirs passed."""
    assert result.distance is not None
    only_embeddings_failed = not result.passed and result.distance <= result.limit
    if only_embeddings_failed and result.embedding_distance and result.embedding_limit:
        return result.embedding_distance, result.embedding_limit
    return result.distance, result.limit


def _attempt(
    recipe: Recipe, folder: Path, precision: Precision, kept: Sequence[Product] = ()
) -> Check:
    precise = recipe.hints.precise_weights | {product.weight for product in kept}
    hints = replace(recipe.hints, precise_weights=precise)
    shutil.rmtree(folder / precision, ignore_errors=True)  # an earlier attempt's
    with np.errstate(over="ignore", invalid="ignore"):  # the check reports what is not finite
        write_graphs(recipe.traces, hints, LOWERINGS[precision], folder / precision)
        result = check(recipe, folder, precision)
    if not result.passed:
        shutil.rmtree(folder / precision)
    in_floating_point = {
        "float_products": len(kept),
        "float_share": round(math.fsum(product.work for product in kept), 4),
        "float_cache": hints.precise_cache,
    }
    return result.model_copy(update=in_floating_point)
