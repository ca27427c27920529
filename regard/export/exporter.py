"""Checkpoint -> recipe -> graphs at each precision -> check -> bundle."""

import contextlib
import logging
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import transformers

from regard.errors import ExportError, first_line
from regard.export.check import check
from regard.export.checkpoint import Checkpoint, find_checkpoint
from regard.export.families import TEXT_FAMILIES, VISION_FAMILIES
from regard.export.graphs.writing import LOWERINGS, write_graphs
from regard.export.recipe import Recipe
from regard.export.staging import check_replaceable, staged
from regard.export.translation import translation_recipe
from regard.export.vision import vision_recipe
from regard.manifest import GOLDEN_FILE, MANIFEST_FILE, Bundle, Check, Manifest, Precision, checksum

logger = logging.getLogger(__name__)

RECIPES = dict.fromkeys(VISION_FAMILIES, vision_recipe) | dict.fromkeys(
    TEXT_FAMILIES, translation_recipe
)


def export_bundle(
    source: str | Path,
    destination: str | Path,
    *,
    precisions: Collection[Precision] = tuple(LOWERINGS),
    samples: str | Path | None = None,
    force: bool = False,
) -> Bundle:
    """Export a hub model or a checkpoint folder. fp32 is always written, and must pass."""
    destination = Path(destination)
    check_replaceable(destination, force)  # before the download, not after it
    logger.info("Reading %s", source)
    checkpoint = find_checkpoint(str(source))
    recipe = make_recipe(checkpoint, Path(samples) if samples else None)
    with staged(destination, force) as folder:
        checks = {
            precision: _write_and_check(recipe, folder, precision)
            for precision in LOWERINGS
            if precision == "fp32" or precision in precisions
        }
        for name, contents in recipe.files.items():
            (folder / name).write_bytes(contents)
        np.savez(folder / GOLDEN_FILE, allow_pickle=False, **recipe.golden)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        count = sum(len(case["logits"]) for case in recipe.cases)
        manifest = Manifest(
            source=checkpoint.source,
            revision=checkpoint.revision,
            architecture=recipe.architecture,
            config=recipe.config,
            spec=recipe.spec,
            checked_against=f"transformers {transformers.__version__} in fp32, on {count} "
            + ("of the user's samples" if samples else "built-in probes"),
            checks=checks,
            checksums={path.relative_to(folder).as_posix(): checksum(path) for path in files},
        )
        (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return Bundle(destination, manifest)


def make_recipe(checkpoint: Checkpoint, samples: Path | None = None) -> Recipe:
    if (model_type := checkpoint.model_type()) not in RECIPES:
        raise ExportError(
            f"{checkpoint.source} is a {model_type} model; regard exports {', '.join(RECIPES)}."
        )
    try:
        with _quiet_transformers():
            return RECIPES[model_type](checkpoint, samples)
    except (OSError, ValueError) as error:  # how transformers reports files that it cannot use
        raise ExportError(f"{checkpoint.source} cannot be loaded: {first_line(error)}") from error


def _write_and_check(recipe: Recipe, folder: Path, precision: Precision) -> Check:
    logger.info("Writing and checking %s", precision)
    write_graphs(recipe.traces, recipe.hints, LOWERINGS[precision], folder / precision)
    result = check(recipe, folder, precision)
    if not result.passed:
        if precision == "fp32":
            raise ExportError(f"The fp32 graphs disagree with transformers: {result.describe()}.")
        shutil.rmtree(folder / precision)
    return result


@contextlib.contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Its warnings concern the oracle, not the user's model, and would bury a one-line error."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
