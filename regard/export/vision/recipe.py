"""The recipe for a picture classifier."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from pydantic import BaseModel
from torch import Tensor

from regard.errors import ExportError
from regard.export import probes
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.graphs.lowering import Hints
from regard.export.oracle import OWN_LAYERS
from regard.export.recipe import Recipe, in_batches
from regard.export.rewrites import prepare_classifier
from regard.export.vision.building import build_classifier, is_grey, own_weights
from regard.export.vision.declared import read_declared
from regard.export.vision.families import Family, ViTFamily, family_of
from regard.export.vision.graphs import attention_layers, classifier_traces
from regard.export.vision.heads import find_head
from regard.export.vision.oracles import Reference, own_layers, transformers_oracle, turn_grey
from regard.export.vision.pooling import choose_pooling
from regard.export.vision.preprocessing import choose_geometry, choose_labels, make_preprocessing
from regard.export_options import (
    ExportOptions,
    LayerOptions,
    PictureOptions,
    SwinV2Options,
    ViTOptions,
    require,
)
from regard.manifest import Classification, Scores
from regard.models.swin import Swin
from regard.models.vit import ViT
from regard.runtime.devices.runner import Arrays
from regard.runtime.golden import root_mean_square
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

REDUCED_LIMIT = 0.045
# A regression's error reaches the user as it is, where a class's seldom changes the choice.
REGRESSION_LIMIT = 0.01
# Of a regression's values. fp32 cannot tell them apart much more finely.
FINEST_SPREAD = 1e-3
MEASURED_PICTURES = 4
# With any of these, the checkpoint's image processor no longer says what the model should see.
_OVERRIDES = {"resize", "crop", "image_size", "interpolation", "mean", "std"}


def vision_recipe(
    family: Family,
    checkpoint: Checkpoint,
    weights: Weights,
    options: ExportOptions,
    samples: Path | None,
) -> Recipe:
    config = None
    if checkpoint.model_type:
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
        family = family_of(checkpoint.model_type)
    _refuse_unused_options(options, family, has_config=config is not None)
    declared = read_declared(checkpoint, config)
    head = find_head(weights, family.table, options.head_layers)
    renamed = own_weights(family, weights, head)
    settings = {k: v for k, v in declared.options.items() if v is not None} | options.given()
    resize, seen = choose_geometry(declared, options)
    require(
        checkpoint.source,
        **{name: settings.get(name) for name in family.needs},
        labels=settings.get("labels", declared.labels),
        resize=resize,
        crop=seen if resize else "only after a resize",
        **{name: settings.get(name) for name in ("interpolation", "mean", "std")},
    )
    assert resize
    assert seen
    if isinstance(family, ViTFamily) and "pooling" not in settings:
        settings["pooling"] = choose_pooling(family, renamed, head, checkpoint)
    preprocessing = make_preprocessing(resize, seen, settings, is_grey(renamed))
    model = build_classifier(family, renamed, head.pre_logits, settings, preprocessing, seen)
    labels = choose_labels(settings.get("labels"), declared.labels, model.config.classes)

    scores = _choose_scores(settings, options, len(labels))

    oracle, oracle_name = own_layers(model, scores), OWN_LAYERS
    if config is not None:
        processor = None if _OVERRIDES & options.given().keys() else declared.processor
        reference = Reference(checkpoint, config, processor, preprocessing, options)
        oracle, oracle_name = transformers_oracle(
            reference, weights, head, settings.get("pooling"), model, scores
        )

    def pixels(files: Sequence[bytes]) -> Tensor:
        pictures = [prepare(file, preprocessing, ModelSettings()) for file in files]
        return torch.from_numpy(np.stack([picture.pixels for picture in pictures]))

    def case(files: Sequence[bytes]) -> Arrays:
        if preprocessing.grey:  # so that both sides round alike, whichever resizes first
            files = [turn_grey(file) for file in files]
        seen = pixels(files)
        return {"pixels": seen.numpy(), **oracle(files, seen)}

    built_in = probes.built_in_pictures()
    pictures = probes.sample_pictures(samples, preprocessing) if samples else built_in
    cases, golden = [case(batch) for batch in in_batches(pictures)], case(built_in[:2])
    prepare_classifier(model, pixels(probes.built_in_pictures(len(built_in))[:MEASURED_PICTURES]))
    return Recipe(
        architecture=family.architecture,
        config=asdict(model.config),
        spec=Classification(
            labels=labels,
            scores=scores,
            preprocessing=preprocessing,
            patch_size=model.config.patches.size,
            attention_layers=attention_layers(model),
        ),
        traces=classifier_traces(model),
        hints=Hints(_precise_weights(model), one_input_per_run=True),
        forward=lambda case: model(torch.from_numpy(case["pixels"])),
        files={},
        oracle=oracle_name,
        cases=cases,
        golden={name: golden[name] for name in ("pixels", "logits")},
        reduced_limit=REGRESSION_LIMIT if scores == "none" else REDUCED_LIMIT,
        least_spread=_least_spread(model, golden, scores),
    )


def _refuse_unused_options(options: ExportOptions, family: Family, has_config: bool) -> None:
    groups: list[type[BaseModel]] = [PictureOptions]
    if family.architecture == "vit":
        groups.append(ViTOptions)
    if has_config:
        options.allow_only(f"a {family.name} with a transformers config", *groups)
        return
    if "window_size" in family.needs:
        groups.append(SwinV2Options)
    options.allow_only(f"a {family}", LayerOptions, *groups)


def _precise_weights(model: ViT | Swin) -> frozenset[Tensor]:
    """Return the weights before and after the blocks, which cost little and are sensitive."""
    ends = ("embedding.", "pool.", "pre_logits.", "head.")
    return frozenset(weight for name, weight in model.named_parameters() if name.startswith(ends))


def _choose_scores(settings: dict[str, Any], options: ExportOptions, classes: int) -> Scores:
    if options.regression and options.multi_label:
        raise ExportError("--regression and --multi-label exclude each other; leave one out.")
    if settings.get("regression") and not options.multi_label:
        return "none"
    return "sigmoid" if settings.get("multi_label") or classes == 1 else "softmax"


def _least_spread(model: ViT | Swin, case: Arrays, scores: Scores) -> float:
    """That of the logits for features of the usual size, in a random direction.

    Probes show none of a fine-tune's few classes, so all its logits for them may lie close.
    """
    features: list[Tensor] = []
    with model.head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs)):
        model(torch.from_numpy(case["pixels"]))
    weight = model.head.weight
    if len(weight) > 1 and scores != "none":
        weight = weight - weight.mean(0)
    spread = float((weight.square().sum(1).mean() * features[0].square().mean()).sqrt())
    if scores == "none":
        return max(spread, FINEST_SPREAD * root_mean_square(case["logits"]), FINEST_SPREAD**2)
    return spread
