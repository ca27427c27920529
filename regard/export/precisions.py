"""Writes a model's graphs at one precision, and keeps them if they pass the check."""

import logging
import shutil
from pathlib import Path

import numpy as np

from regard.errors import ExportError
from regard.export.check import check
from regard.export.graphs.writing import LOWERINGS, write_graphs
from regard.export.recipe import Recipe
from regard.manifest import Check, Precision

logger = logging.getLogger(__name__)


def write_and_check(recipe: Recipe, folder: Path, precision: Precision) -> Check:
    logger.info("Writing and checking %s", precision)
    with np.errstate(over="ignore", invalid="ignore"):  # the check reports what is not finite
        write_graphs(recipe.traces, recipe.hints, LOWERINGS[precision], folder / precision)
        result = check(recipe, folder, precision)
    if not result.passed:
        if precision == "fp32":
            raise ExportError(
                f"The fp32 graphs disagree with {recipe.oracle}: {result.describe()}."
            )
        shutil.rmtree(folder / precision)
    return result
