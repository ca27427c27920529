"""The recipe for a picture classifier."""

import io
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

from regard.errors import ExportError
from regard.export import probes
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import rename
from regard.export.graphs.lowering import Hints
from regard.export.oracle import OWN_LAYERS, TRANSFORMERS, load_oracle
from regard.export.recipe import Recipe, in_batches
from regard.export.rewrites import prepare_classifier
from regard.export.vision.building import build_classifier
from regard.export.vision.declared import read_declared
from regard.export.vision.families import Family
from regard.export.vision.graphs import attention_layers, classifier_traces
from regard.export.vision.preprocessing import choose_geometry, choose_labels, make_preprocessing
from regard.export_options import ExportOptions, LayerOptions, PictureOptions, ViTOptions, require
from regard.manifest import Classification, Preprocessing
from regard.models.swin import Swin
from regard.models.vit import ViT
from regard.runtime.devices.runner import Arrays
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

REDUCED_LIMIT = 0.07
MEASURED_PICTURES = 4
# With any of these, the checkpoint's image processor no longer says what the model should see.
_OVERRIDES = {"resize", "crop", "image_size", "interpolation", "mean", "std"}

Oracle = Callable[[Sequence[bytes], Tensor], Tensor]
"""From picture files, and regard's pixels for them, to logits."""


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
        options.allow_only("a model with a transformers config", PictureOptions)
    else:
        pooling = [ViTOptions] if family.architecture == "vit" else []
        options.allow_only(f"a {family}", PictureOptions, LayerOptions, *pooling)
    declared, renamed = read_declared(checkpoint, config), rename(weights, family.table)
    settings = {k: v for k, v in declared.options.items() if v is not None} | options.given()
    resize, seen = choose_geometry(declared, options)
    require(
        checkpoint.source,
        heads=settings.get("heads") if family.architecture == "vit" else "in its weights",
        labels=settings.get("labels", declared.labels),
        resize=resize,
        crop=seen if resize else "only after a resize",
        **{name: settings.get(name) for name in ("interpolation", "mean", "std")},
    )
    assert resize
    assert seen
    preprocessing = make_preprocessing(resize, seen, settings)
    model = build_classifier(family, renamed, settings, preprocessing, seen)
    labels = choose_labels(settings.get("labels"), declared.labels, model.config.classes)

    def own_layers(_: Sequence[bytes], pixels: Tensor) -> Tensor:
        return model(pixels)

    oracle: Oracle = own_layers
    oracle_name = OWN_LAYERS
    if config is not None:
        processor = None if _OVERRIDES & options.given().keys() else declared.processor
        config.num_labels = len(labels)
        oracle = _transformers_oracle(config, weights, processor, preprocessing, options)
        oracle_name = TRANSFORMERS + ", given regard's pixels" * (processor is None)

    def pixels(files: Sequence[bytes]) -> Tensor:
        pictures = [prepare(file, preprocessing, ModelSettings()) for file in files]
        return torch.from_numpy(np.stack([picture.pixels for picture in pictures]))

    def case(files: Sequence[bytes]) -> Arrays:
        return {"pixels": (seen := pixels(files)).numpy(), "logits": oracle(files, seen).numpy()}

    built_in = probes.built_in_pictures()
    pictures = probes.sample_pictures(samples, preprocessing) if samples else built_in
    cases, golden = [case(batch) for batch in in_batches(pictures)], case(built_in[:2])
    prepare_classifier(model, pixels(probes.built_in_pictures(len(built_in))[:MEASURED_PICTURES]))
    # The same rule as transformers' pipeline.
    independent = settings.get("multi_label") or len(labels) == 1
    return Recipe(
        architecture=family.architecture,
        config=asdict(model.config),
        spec=Classification(
            labels=labels,
            scores="sigmoid" if independent else "softmax",
            preprocessing=preprocessing,
            patch_size=model.config.patches.size,
            attention_layers=attention_layers(model),
        ),
        traces=classifier_traces(model),
        hints=Hints(
            frozenset({model.embedding.projection.weight, model.head.weight}),
            one_input_per_run=True,
        ),
        files={},
        oracle=oracle_name,
        cases=cases,
        golden=golden,
        reduced_limit=REDUCED_LIMIT,
        least_spread=_spread_by_chance(model, torch.from_numpy(golden["pixels"])),
    )


def _spread_by_chance(model: ViT | Swin, pixels: Tensor) -> float:
    """That of the logits for features of the usual size, in a random direction.

    Probes show none of a fine-tune's few classes, so all its logits for them may lie close.
    """
    features: list[Tensor] = []
    with model.head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs)):
        model(pixels)
    weight = model.head.weight
    weight = weight - weight.mean(0) if len(weight) > 1 else weight
    return float((weight.square().sum(1).mean() * features[0].square().mean()).sqrt())


def _transformers_oracle(
    config: Any,
    weights: Weights,
    processor: Any,
    preprocessing: Preprocessing,
    options: ExportOptions,
) -> Oracle:
    model_class: Any = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    if isinstance(model_class, tuple):  # DeiT's, without and with a teacher
        model_class = model_class["cls_classifier.weight" in weights]
    model = load_oracle(model_class, config, weights)
    mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)

    def logits(files: Sequence[bytes], pixels: Tensor) -> Tensor:
        inputs = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
        if processor is not None:
            images = [Image.open(io.BytesIO(file)).convert("RGB") for file in files]
            inputs = processor(images, return_tensors="pt").pixel_values
            if inputs.shape[2:] != pixels.shape[1:3]:
                raise ExportError(
                    "The image processor is of a kind that needs --resize and --crop."
                )
        found: Tensor = model(inputs, interpolate_pos_encoding=bool(options.image_size)).logits
        return found

    return logits
