"""What a classifier's export is compared with: from picture files to the user's final scores."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.oracle import load_oracle
from regard.export_options import ExportOptions
from regard.manifest import Preprocessing, Scores
from regard.models.swin import Swin
from regard.models.vit import ViT
from regard.runtime.devices.runner import Arrays
from regard.runtime.vision.classifier import to_scores

Oracle = Callable[[Sequence[bytes], Tensor], Arrays]
"""From picture files, and regard's pixels for them, to their `logits` and `scores`."""


def own_layers(model: ViT | Swin, scores: Scores) -> Oracle:
    def answer(_: Sequence[bytes], pixels: Tensor) -> Arrays:
        logits = model(pixels).numpy()
        return {"logits": logits, "scores": to_scores(logits, scores)}

    return answer


def pipeline(
    checkpoint: Checkpoint,
    config: Any,
    weights: Weights,
    processor: Any,
    preprocessing: Preprocessing,
    options: ExportOptions,
    classes: int,
) -> Oracle:
    """transformers' image-classification pipeline. With no `processor` it gets regard's pixels."""
    config.problem_type = _problem_type(config.problem_type, options)
    config.id2label = dict(enumerate(map(str, range(classes))))  # real labels may repeat
    model_class: Any = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    if isinstance(model_class, tuple):  # DeiT's, without and with a teacher
        model_class = model_class["cls_classifier.weight" in weights]
    model = load_oracle(model_class, config, checkpoint, weights)
    steps = transformers.ImageClassificationPipeline(model, image_processor=processor, device="cpu")
    mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)

    def answer(files: Sequence[bytes], pixels: Tensor) -> Arrays:
        inputs = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
        if processor is not None:
            prepared = [steps.preprocess(Image.open(io.BytesIO(x))).pixel_values for x in files]
            if any(each.shape[2:] != pixels.shape[1:3] for each in prepared):
                raise ExportError(
                    "The image processor is of a kind that needs --resize and --crop."
                )
            inputs = torch.cat(prepared)
        logits = model(inputs, interpolate_pos_encoding=bool(options.image_size)).logits
        scores = np.empty(logits.shape, np.float32)
        for row, each in zip(scores, logits, strict=True):
            for found in steps.postprocess({"logits": each[None]}, top_k=classes):
                row[int(found["label"])] = found["score"]
        return {"logits": logits.numpy(), "scores": scores}

    return answer


def _problem_type(declared: str | None, options: ExportOptions) -> str | None:
    """The config's, unless the user's options say otherwise."""
    chosen = {"regression": options.regression, "multi_label_classification": options.multi_label}
    for problem_type, wanted in chosen.items():
        if wanted:
            return problem_type
    return None if declared and chosen.get(declared) is False else declared
