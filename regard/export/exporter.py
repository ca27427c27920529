"""Checkpoint -> recipe -> graphs at each precision -> check -> bundle."""

import contextlib
import logging
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from torch import nn
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES

from regard.bundle import Bundle, checksum
from regard.errors import ExportError, first_line
from regard.export.checkpoints.assembling import assembled
from regard.export.checkpoints.finding import Checkpoint, find_checkpoint
from regard.export.checkpoints.reading import Weights, read_weights, unwrap
from regard.export.graphs.writing import LOWERINGS
from regard.export.oracle import NO_OUTSIDE_ORACLE, OWN_LAYERS
from regard.export.precisions import write_and_check
from regard.export.recipe import Recipe
from regard.export.staging import check_replaceable, staged
from regard.export.translation import script
from regard.export.translation.families import TEXT_FAMILIES
from regard.export.translation.recipe import translation_recipe
from regard.export.translation.transformers_source import read_transformers
from regard.export.vision.families import VISION_FAMILIES
from regard.export.vision.general.recipe import (
    LESS_TUNED,
    GeneralRecipe,
    module_recipe,
    transformers_recipe,
)
from regard.export.vision.general.writing import write_and_check_general
from regard.export.vision.recipe import vision_recipe
from regard.export_options import ExportOptions
from regard.manifest import GOLDEN_FILE, GRAPH_INTERFACE, MANIFEST_FILE, Check, Manifest, Precision

logger = logging.getLogger(__name__)


def export_bundle(
    source: str | Path | nn.Module,
    destination: str | Path,
    *,
    precisions: Collection[Precision] = tuple(LOWERINGS),
    samples: str | Path | None = None,
    force: bool = False,
    config: str | Path | None = None,
    **options: Any,
) -> Bundle:
    """Export a hub model, a checkpoint folder, a file of weights or a picture classifier's module.

    fp32 must pass its check. `options` are `ExportOptions`' fields, and `config` is a TOML file
    of them.
    """
    path = None if isinstance(source, nn.Module) else source
    chosen = ExportOptions.gather(path, Path(config) if config else None, **options)
    destination = Path(destination)
    check_replaceable(destination, force)  # before the download, not after it
    samples = Path(samples) if samples else None
    recipe: Recipe
    if isinstance(source, nn.Module):
        source_name, revision = type(source).__name__, None
        recipe = module_recipe(source, chosen, samples)
    else:
        logger.info("Reading %s", source)
        checkpoint = find_checkpoint(str(source), chosen.base)
        source_name, revision = checkpoint.source, checkpoint.revision
        recipe = make_recipe(checkpoint, chosen, samples)
    with staged(destination, force) as folder:
        checks = _write_precisions(recipe, folder, precisions)
        for name, contents in recipe.files.items():
            (folder / name).write_bytes(contents)
        golden = {**recipe.golden, "least_spread": np.array(recipe.least_spread)}
        np.savez(folder / GOLDEN_FILE, allow_pickle=False, **golden)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        count = sum(
            len(case["logits" if "logits" in case else "embedding"]) for case in recipe.cases
        )
        manifest = Manifest(
            graph_interface=GRAPH_INTERFACE,
            source=source_name,
            revision=revision,
            architecture=recipe.architecture,
            config=recipe.config,
            spec=recipe.spec,
            checked_against=f"{recipe.oracle}, on {count} "
            + ("of the user's samples" if samples else "built-in probes"),
            checks=checks,
            checksums={path.relative_to(folder).as_posix(): checksum(path) for path in files},
        )
        (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        written = Bundle.open(folder)
    if recipe.oracle == OWN_LAYERS:
        logger.warning(NO_OUTSIDE_ORACLE)
    if isinstance(recipe, GeneralRecipe):
        logger.warning(LESS_TUNED)
    if not samples and not all(each.passed for each in checks.values()):
        logger.warning("A precision was dropped; to check it on your own data, add --samples.")
    return replace(written, folder=destination)


def make_recipe(checkpoint: Checkpoint, options: ExportOptions, samples: Path | None) -> Recipe:
    """Read a checkpoint, by its family's table if it has one."""
    tabled = [*(name for each in VISION_FAMILIES for name in each.model_types), *TEXT_FAMILIES]
    if checkpoint.model_type in (None, *tabled):
        read = _recipe_by_family
    elif checkpoint.model_type in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES:
        read = transformers_recipe
    else:
        raise ExportError(
            f"{checkpoint.source} is a {checkpoint.model_type} model; regard exports "
            f"{', '.join(tabled)}, and transformers' other picture classifiers."
        )
    try:
        saved = read_weights(checkpoint.weight_files, options.ignore or ())
        with _quiet_transformers(), assembled(checkpoint, saved) as (whole, weights):
            return read(whole, weights, options, samples)
    except (OSError, ValueError, ImportError) as error:  # how transformers says what it lacks
        raise ExportError(f"{checkpoint.source} cannot be loaded: {first_line(error)}") from error


def _write_precisions(
    recipe: Recipe, folder: Path, precisions: Collection[Precision]
) -> dict[Precision, Check]:
    if isinstance(recipe, GeneralRecipe):
        return {"fp32": write_and_check_general(recipe, folder)}
    return {
        precision: write_and_check(recipe, folder, precision)
        for precision in LOWERINGS
        if precision == "fp32" or precision in precisions
    }


def _recipe_by_family(
    checkpoint: Checkpoint, weights: Weights, options: ExportOptions, samples: Path | None
) -> Recipe:
    """Tell the family by one telling weight, and by the config's model type if there is one."""
    # Pictures come first, since a bare CLIP or SigLIP has BART's telling weight too.
    if checkpoint.model_type not in TEXT_FAMILIES:
        for family in VISION_FAMILIES:
            if own := unwrap(weights, family.signature):
                logger.info("Found a %s", family)
                return vision_recipe(family, checkpoint, own, options, samples)
    for model_type, text in TEXT_FAMILIES.items():
        if checkpoint.model_type in (None, model_type) and (own := unwrap(weights, text.signature)):
            return translation_recipe(read_transformers(checkpoint, own, options), samples)
    if own := unwrap(weights, script.SIGNATURE):
        logger.info("Found a torch.nn.Transformer")
        return translation_recipe(script.read_script(checkpoint, own, options), samples)
    named = checkpoint.config.get("architecture") or checkpoint.model_type
    found = f"is a {named} model" if named else f"starts with {next(iter(weights), 'no weight')}"
    raise ExportError(
        f"{checkpoint.source} {found}, and has not the weights of a ViT, a Swin or a Transformer "
        "that regard exports. For a picture classifier of another kind, pass its nn.Module to "
        "regard.export.export_bundle()."
    )


@contextlib.contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Its warnings concern the oracle, not the user's model, and would bury a one-line error."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
