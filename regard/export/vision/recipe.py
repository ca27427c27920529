"""The recipe for a picture model of a family that regard has a table for."""

import logging
from dataclasses import asdict
from pathlib import Path

import torch
import transformers
from pydantic import BaseModel
from torch import Tensor, nn

from regard.errors import ExportError
from regard.export import probes
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.graphs.lowering import Hints
from regard.export.oracle import OWN_LAYERS
from regard.export.recipe import Recipe
from regard.export.rewrites import prepare_classifier
from regard.export.vision.building import build_classifier, is_grey, own_weights
from regard.export.vision.cases import make_cases, pixels_of
from regard.export.vision.declared import read_declared
from regard.export.vision.families import Family, ViTFamily, family_of
from regard.export.vision.graphs import attention_layers, classifier_traces
from regard.export.vision.heads import NO_HEAD, find_head
from regard.export.vision.oracles import Reference, own_layers, transformers_oracle
from regard.export.vision.pooling import choose_pooling
from regard.export.vision.preprocessing import (
    choose_labels,
    choose_scores,
    make_preprocessing,
    require_geometry,
)
from regard.export_options import (
    ExportOptions,
    LayerOptions,
    PictureOptions,
    SwinV2Options,
    ViTOptions,
    flags_for,
)
from regard.manifest import Classification, Scores
from regard.models.swin import Swin
from regard.models.vit import ViT
from regard.runtime.devices.runner import Arrays
from regard.runtime.golden import root_mean_square

logger = logging.getLogger(__name__)

REDUCED_LIMIT = 0.045
# A regression's error reaches the user as it is, where a class's seldom changes the choice.
REGRESSION_LIMIT = 0.01
# A cosine of 0.99 allows a distance of 0.14, and a backbone's worst photo lies twice as far as its
# worst probe.
BACKBONE_LIMIT = 0.07
# Of a regression's values. fp32 cannot tell them apart much more finely.
FINEST_SPREAD = 1e-3
MEASURED_PICTURES = 4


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
    settings = declared.settings(options)
    needed = {name: settings.get(name) for name in family.needs}
    if head is NO_HEAD:
        _confirm_no_head(checkpoint, options)
    else:
        needed["labels"] = settings.get("labels", declared.labels)
    resize, seen = require_geometry(checkpoint.source, declared, options, **needed)
    if isinstance(family, ViTFamily) and "pooling" not in settings:
        settings["pooling"] = choose_pooling(family, renamed, head, checkpoint)
    preprocessing = make_preprocessing(resize, seen, settings, is_grey(renamed))
    model = build_classifier(family, renamed, head.pre_logits, settings, preprocessing, seen)
    labels: list[str] = []
    scores: Scores = "none"
    if head is not NO_HEAD:
        labels = choose_labels(settings.get("labels"), declared.labels, model.config.classes)
        scores = choose_scores(settings, options, len(labels))

    oracle, oracle_name = own_layers(model, scores), OWN_LAYERS
    if config is not None:
        processor = declared.processor_for(options)
        reference = Reference(checkpoint, config, processor, preprocessing, options)
        oracle, oracle_name = transformers_oracle(
            reference, weights, head, settings.get("pooling"), model, scores
        )

    cases, golden = make_cases(oracle, preprocessing, samples)
    measured = probes.built_in_pictures(len(probes.PICTURE_SIZES))[:MEASURED_PICTURES]
    prepare_classifier(model, pixels_of(measured, preprocessing))
    return Recipe(
        architecture=family.architecture,
        config=asdict(model.config),
        spec=Classification(
            labels=labels,
            scores=scores,
            preprocessing=preprocessing,
            patch_size=model.config.patches.size,
            attention_layers=attention_layers(model),
            embedding_size=model.config.feature_width,
        ),
        traces=classifier_traces(model),
        hints=Hints(_precise_weights(model), one_input_per_run=True),
        forward=lambda case: model(torch.from_numpy(case["pixels"])),
        files={},
        oracle=oracle_name,
        cases=cases,
        golden=golden,
        reduced_limit=_reduced_limit(labels, scores),
        least_spread=_least_spread(model, golden, scores) if labels else 0,
    )


def _confirm_no_head(checkpoint: Checkpoint, options: ExportOptions) -> None:
    """Refuse a checkpoint that was meant to have a head, so that a lost one is no surprise."""
    if given := [
        name for name in ("labels", "multi_label", "regression") if getattr(options, name)
    ]:
        raise ExportError(
            f"{checkpoint.source} has no classification head; export a fine-tune of it, or leave "
            f"out {flags_for(given)} for a model that only embeds."
        )
    classes = checkpoint.config.get("architectures") or ()
    is_classifier = any("ForImageClassification" in name for name in classes)
    promised = checkpoint.has_own_config and (is_classifier or checkpoint.config.get("num_classes"))
    if promised and not options.ignore:
        raise ExportError(
            f"{checkpoint.source} has no classification head, though its config describes one."
        )
    logger.info("It has no classification head, so the bundle will only embed")


def _reduced_limit(labels: list[str], scores: Scores) -> float:
    if not labels:
        return BACKBONE_LIMIT
    return REGRESSION_LIMIT if scores == "none" else REDUCED_LIMIT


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


def _least_spread(model: ViT | Swin, case: Arrays, scores: Scores) -> float:
    """That of the logits for features of the usual size, in a random direction.

    Probes show none of a fine-tune's few classes, so all its logits for them may lie close.
    """
    assert isinstance(model.head, nn.Linear)
    features, weight = model.pre_logits(torch.from_numpy(case["embedding"])), model.head.weight
    if len(weight) > 1 and scores != "none":
        weight = weight - weight.mean(0)
    spread = float((weight.square().sum(1).mean() * features.square().mean()).sqrt())
    if scores == "none":
        return max(spread, FINEST_SPREAD * root_mean_square(case["logits"]), FINEST_SPREAD**2)
    return spread
