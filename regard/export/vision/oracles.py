"""What a classifier's export is compared with: from picture files to the user's final scores."""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.oracle import TRANSFORMERS, load_oracle
from regard.export.vision.graphs import head_outputs
from regard.export.vision.heads import NO_HEAD, Head
from regard.export_options import ExportOptions
from regard.manifest import Preprocessing, Scores
from regard.models.swin import Swin
from regard.models.vit import ViT
from regard.runtime.devices.runner import Arrays
from regard.runtime.vision.predictions import to_scores

Oracle = Callable[[Sequence[bytes], Tensor], Arrays]
"""From picture files, and regard's pixels for them, to the `logits`, `scores` and `embedding`
that the model has."""


@dataclass(frozen=True)
class Reference:
    """Loads a checkpoint with transformers, and prepares pictures as transformers does."""

    checkpoint: Checkpoint
    config: Any
    processor: Any
    """With none, the model gets regard's pixels."""
    preprocessing: Preprocessing
    options: ExportOptions

    def load(self, weights: Weights, classes: int) -> Any:
        config = self.config
        config.problem_type = _problem_type(config.problem_type, self.options)
        config.id2label = dict(enumerate(map(str, range(classes))))  # real labels may repeat
        if hasattr(config, "vision_config"):  # transformers cannot restore a tower's prefix itself
            weights = {
                name if name.startswith("classifier.") else f"vision_model.{name}": tensor
                for name, tensor in weights.items()
            }
        return load_oracle(self._model_class(weights), config, self.checkpoint, weights)

    def load_backbone(self, weights: Weights) -> Any:
        """Load the classifier with a head of zeros, and return the backbone within it."""
        self.config.id2label = {0: "0"}
        with torch.device("meta"):
            head = self._model_class(weights)(self.config).classifier.state_dict()
        zeros = {f"classifier.{name}": torch.zeros(each.shape) for name, each in head.items()}
        # Left to read the folder, transformers would meet the saved head.
        handed = replace(self, checkpoint=replace(self.checkpoint, has_own_config=False))
        return next(handed.load(weights | zeros, classes=1).children())

    def run(self, model: Any, files: Sequence[bytes], pixels: Tensor) -> Any:
        resized = bool(self.options.image_size)
        return model(self.inputs(files, pixels), interpolate_pos_encoding=resized)

    def _model_class(self, weights: Weights) -> Any:
        found: Any = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(self.config)]
        if not isinstance(found, tuple):
            return found
        if self.config.model_type == "deit":  # without and with a teacher
            return found["cls_classifier.weight" in weights]
        named = self.config.architectures or ()
        return next((each for each in found if each.__name__ in named), found[0])

    def inputs(self, files: Sequence[bytes], pixels: Tensor) -> Tensor:
        """Make the model's `pixel_values`, from the files if there is a processor."""
        if self.processor is None:
            return normalize(pixels, self.preprocessing)
        prepared = [self._process(Image.open(io.BytesIO(file))) for file in files]
        if any(each.shape[2:] != pixels.shape[1:3] for each in prepared):
            raise ExportError("The image processor is of a kind that needs --resize and --crop.")
        return torch.cat(prepared)

    def _process(self, picture: Image.Image) -> Any:
        processor, changes = self.processor, {}
        if self.preprocessing.grey:  # a processor may still list one mean three times
            changes = {
                "do_convert_rgb": False,
                "image_mean": float(np.mean(processor.image_mean or 0)),
                "image_std": float(np.mean(processor.image_std or 1)),
            }
        picture = picture.convert("L" if self.preprocessing.grey else "RGB")
        return processor(picture, return_tensors="pt", **changes).pixel_values


def normalize(pixels: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Turn uint8 [batch, height, width, 3] into PyTorch's [batch, channels, height, width]."""
    mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
    inputs = ((pixels.float() / 255 - mean) / std).permute(0, 3, 1, 2)
    if preprocessing.bgr:
        inputs = inputs[:, [2, 1, 0]]
    return (inputs[:, :1] if preprocessing.grey else inputs).contiguous()


def with_scores(outputs: Mapping[str, Tensor], scores: Scores) -> Arrays:
    """Turn a model's outputs into an oracle's answer."""
    answer = {name: each.numpy() for name, each in outputs.items()}
    if "logits" in answer:
        answer["scores"] = to_scores(answer["logits"], scores)
    return answer


def own_layers(model: ViT | Swin, scores: Scores) -> Oracle:
    return lambda _, pixels: with_scores(head_outputs(model, model.features(pixels)), scores)


def transformers_oracle(
    reference: Reference,
    weights: Weights,
    head: Head,
    pooling: str | None,
    model: ViT | Swin,
    scores: Scores,
) -> tuple[Oracle, str]:
    """Let transformers run as much of the model as it can. Return that oracle, and its name."""
    given = ", given regard's pixels" if reference.processor is None else ""
    if head.is_standard and not reference.options.pooling:
        return _pipeline(reference, weights, model.config.classes), TRANSFORMERS + given
    backbone = {name: tensor for name, tensor in weights.items() if name not in head.saved_names}
    oracle = _under_own_head(reference, backbone, pooling, model, scores)
    if head is NO_HEAD and not model.config.pre_logits:
        return oracle, TRANSFORMERS + given
    return oracle, f"{TRANSFORMERS}, under regard's own head{given}"


def _pipeline(reference: Reference, weights: Weights, classes: int) -> Oracle:
    """Answer as transformers' image-classification pipeline does."""
    model = reference.load(weights, classes)
    # A distilled DeiT has two, each on a token of its own.
    heads = [each for name, each in model.named_children() if name.endswith("classifier")]
    steps = transformers.ImageClassificationPipeline(
        model, image_processor=reference.processor, device="cpu"
    )

    def answer(files: Sequence[bytes], pixels: Tensor) -> Arrays:
        with _inputs_of(heads) as features:
            logits = reference.run(model, files, pixels).logits
        scores = np.empty(logits.shape, np.float32)
        for row, each in zip(scores, logits, strict=True):
            for found in steps.postprocess({"logits": each[None]}, top_k=classes):
                row[int(found["label"])] = found["score"]
        embedding = torch.cat(features, 1).numpy()
        return {"logits": logits.numpy(), "scores": scores, "embedding": embedding}

    return answer


@contextlib.contextmanager
def _inputs_of(layers: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """Collect what these layers are given, in the order of their calls."""
    seen: list[Tensor] = []
    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: seen.append(x[0])))
        yield seen


def _under_own_head(
    reference: Reference, weights: Weights, pooling: str | None, model: ViT | Swin, scores: Scores
) -> Oracle:
    """Answer with transformers' backbone and regard's head, for a head that transformers lacks."""
    if pooling == "pooler" and getattr(reference.config, "pooler_act", "tanh") != "tanh":
        raise ExportError("The config's pooler_act is not supported, only tanh.")
    backbone = reference.load_backbone(weights)
    leading, read = 0, 1
    if isinstance(model, ViT):
        leading, read = model.config.leading_tokens, model.config.class_tokens

    def answer(files: Sequence[bytes], pixels: Tensor) -> Arrays:
        outputs = reference.run(backbone, files, pixels)
        tokens = outputs.last_hidden_state
        first, mean = tokens[:, :read].flatten(1), tokens[:, leading:].mean(1)
        # ViT's classifier has no pooler, so there regard's head starts with the pooler's layers.
        pooled = first if outputs.pooler_output is None else outputs.pooler_output
        choices = {"class": first, "mean": mean, "class+mean": torch.cat([first, mean], 1)}
        return with_scores(head_outputs(model, choices.get(str(pooling), pooled)), scores)

    return answer


def _problem_type(declared: str | None, options: ExportOptions) -> str | None:
    """The config's, unless the user's options say otherwise."""
    chosen = {"regression": options.regression, "multi_label_classification": options.multi_label}
    for problem_type, wanted in chosen.items():
        if wanted:
            return problem_type
    return None if declared and chosen.get(declared) is False else declared
