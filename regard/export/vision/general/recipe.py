"""The recipe for a user's own module, or for a transformers classifier that has no table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights, read_state
from regard.export.graphs.lowering import Hints
from regard.export.oracle import TRANSFORMERS
from regard.export.recipe import Recipe
from regard.export.vision.cases import make_cases
from regard.export.vision.declared import Declared, read_declared
from regard.export.vision.general.wrapping import (
    Wrapped,
    evaluation_copy,
    find_channels,
    run_classifier,
)
from regard.export.vision.oracles import Reference, normalize, with_scores
from regard.export.vision.preprocessing import (
    choose_labels,
    choose_scores,
    make_preprocessing,
    require_geometry,
)
from regard.export_options import ExportOptions, PictureOptions, flags_for
from regard.manifest import Classification
from regard.runtime.devices.runner import Arrays
from regard.runtime.golden import root_mean_square

LESS_TUNED = (
    "regard has no table for this architecture, so it was exported through torch.onnx. The bundle "
    "has no attention maps and is less tuned: it runs in fp32 only, without regard's own fusions."
)


@dataclass(frozen=True, kw_only=True)
class GeneralRecipe(Recipe):
    """A recipe whose one graph torch.onnx writes, so it has no traces of regard's own."""

    wrapped: Wrapped


def module_recipe(module: nn.Module, options: ExportOptions, samples: Path | None) -> GeneralRecipe:
    """Make the recipe for a user's own module, which is left as it was given."""
    _refuse_unused_options(options, "an nn.Module", "base", "ignore")
    module, declared = evaluation_copy(module), Declared()
    name = type(module).__name__
    geometry = require_geometry(name, declared, options, labels=options.labels)
    preprocessing = make_preprocessing(*geometry, options.given(), grey=False)
    if find_channels(module, preprocessing) == 1:
        preprocessing = make_preprocessing(*geometry, options.given(), grey=True)
    return _recipe(
        Wrapped(module, preprocessing),
        lambda _, pixels: normalize(pixels, preprocessing),
        declared,
        options,
        samples,
        architecture="module",
        oracle=f"the {name} module itself in fp32",
    )


def transformers_recipe(
    checkpoint: Checkpoint, weights: Weights, options: ExportOptions, samples: Path | None
) -> GeneralRecipe:
    """Make the recipe for a picture classifier that only transformers knows how to run."""
    _refuse_unused_options(options, f"a {checkpoint.model_type} model")
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
    declared = read_declared(checkpoint, config)
    geometry = require_geometry(checkpoint.source, declared, options)
    grey = getattr(config, "num_channels", 3) == 1
    preprocessing = make_preprocessing(*geometry, declared.settings(options), grey)
    processor = declared.processor_for(options)
    reference = Reference(checkpoint, config, processor, preprocessing, options)
    if config.model_type == "levit" and not checkpoint.adapter:
        # It calls its own layers `module`, which `weights` took for DataParallel's and left out.
        weights = dict(each for x in checkpoint.weight_files for each in read_state(x).items())
    module = reference.load(weights, config.num_labels).eval()
    find_channels(module, preprocessing)  # says in one line if it cannot run on such pictures
    return _recipe(
        Wrapped(module, preprocessing),
        reference.inputs,
        declared,
        options,
        samples,
        architecture=config.model_type,
        oracle=TRANSFORMERS if processor else f"{TRANSFORMERS}, given regard's pixels",
    )


def _recipe(
    wrapped: Wrapped,
    make_inputs: Callable[[Sequence[bytes], Tensor], Tensor],
    declared: Declared,
    options: ExportOptions,
    samples: Path | None,
    *,
    architecture: str,
    oracle: str,
) -> GeneralRecipe:
    preprocessing = wrapped.preprocessing
    blank = wrapped(torch.zeros(2, preprocessing.height, preprocessing.width, 3))
    labels = choose_labels(options.labels, declared.labels, blank["logits"].shape[1])
    scores = choose_scores(declared.settings(options), options, len(labels))

    def answer(files: Sequence[bytes], pixels: Tensor) -> Arrays:
        # Each picture runs alone, so a graph whose answers depend on their batch fails the check.
        rows = [run_classifier(wrapped.module, x) for x in make_inputs(files, pixels).split(1)]
        return with_scores({name: torch.cat([row[name] for row in rows]) for name in blank}, scores)

    cases, golden = make_cases(answer, preprocessing, samples)
    return GeneralRecipe(
        architecture=architecture,
        config={},
        spec=Classification(
            labels=labels,
            scores=scores,
            preprocessing=preprocessing,
            embedding_size=blank["embedding"].shape[1] if "embedding" in blank else 0,
        ),
        traces={},
        hints=Hints(),
        files={},
        oracle=oracle,
        cases=cases,
        golden=golden,
        reduced_limit=0,
        # No head is known here to say how far the logits could spread, so their size stands in.
        least_spread=max(root_mean_square(golden["logits"]), float(np.finfo(np.float32).eps)),
        wrapped=wrapped,
    )


def _refuse_unused_options(options: ExportOptions, model: str, *others: str) -> None:
    options.allow_only(model, PictureOptions)
    if unused := [name for name in ("head_layers", *others) if getattr(options, name)]:
        raise ExportError(f"{flags_for(unused)} cannot apply to {model}; leave that out.")
