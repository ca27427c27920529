"""What a classifier's own config files say, in the terms of the options that override them."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import transformers
from PIL import Image

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.vision.families import VISION_FAMILIES
from regard.export.vision.timm_names import architecture_options
from regard.export_options import IMAGENET, ExportOptions
from regard.manifest import Resizing
from regard.runtime.vision.pictures import Size

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
APPLIED_STEPS = ("do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb")
# Steps that one kind of processor has, and that any other would ignore.
OWN_STEPS = {
    "EfficientNet": ("rescale_offset", "include_top"),
    "MobileViT": ("do_flip_channel_order",),
}
# ConvNeXt's processor squashes a picture of this size or more, and crops a smaller one.
CONVNEXT_SQUASH_SIDE = 384
LEVIT_ENLARGEMENT = 256 / 224
_OVERRIDES = {"resize", "crop", "image_size", "interpolation", "mean", "std"}
_STEP = re.compile(r"do_\w+|rescale_offset|include_top")


@dataclass(frozen=True)
class Declared:
    options: dict[str, Any] = field(default_factory=dict)
    resize: Resizing | None = None
    crop: Size | None = None
    labels: list[str] | None = None
    processor: Any = None
    """transformers' own, to check regard's preprocessing against."""

    def settings(self, options: ExportOptions) -> dict[str, Any]:
        """Lay the user's options over the declared ones."""
        declared = {name: value for name, value in self.options.items() if value is not None}
        return declared | options.given()

    def processor_for(self, options: ExportOptions) -> Any:
        """Return the processor, unless an option changes what the model should see."""
        return None if _OVERRIDES & options.given().keys() else self.processor


def read_declared(checkpoint: Checkpoint, config: Any) -> Declared:
    """`config` is transformers', where it has one."""
    if config is not None:
        return _from_transformers(checkpoint, config)
    return _from_timm(checkpoint) if checkpoint.config else Declared()


def _problem(problem_type: str | None) -> dict[str, bool]:
    return {
        "multi_label": problem_type == "multi_label_classification",
        "regression": problem_type == "regression",
    }


def _from_transformers(checkpoint: Checkpoint, config: Any) -> Declared:
    options: dict[str, Any] = _problem(config.problem_type)
    if any(config.model_type in family.model_types for family in VISION_FAMILIES):
        options |= _layer_options(getattr(config, "vision_config", config))
    names = config.id2label or {}  # PVT's config may have only a count
    labels = [str(names.get(index, f"LABEL_{index}")) for index in range(config.num_labels)]
    if not any((checkpoint.folder / name).is_file() for name in PROCESSOR_FILES):
        return Declared(options, labels=labels)
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint.folder, backend="pil")
    options |= _pixel_options(processor)
    return Declared(options, *_geometry(processor), labels, processor)


def _layer_options(backbone: Any) -> dict[str, Any]:
    swiglu = getattr(backbone, "use_swiglu_ffn", False)
    return {
        "heads": getattr(backbone, "num_attention_heads", None),
        "activation": "silu" if swiglu else backbone.hidden_act,
        "norm_epsilon": backbone.layer_norm_eps,
        "window_size": getattr(backbone, "window_size", None),
        "pretrained_window_sizes": getattr(backbone, "pretrained_window_sizes", None),
        "absolute_positions": getattr(backbone, "use_absolute_position_embeddings", None),
        "config_height": int(np.ravel(backbone.image_size)[0]),
    }


def _pixel_options(processor: Any) -> dict[str, Any]:
    """Read what an image processor does to a pixel's values, and refuse any step beyond that."""
    steps = [key for key, value in processor.to_dict().items() if value and _STEP.fullmatch(key)]
    applied = (*APPLIED_STEPS, *OWN_STEPS.get(_kind(processor), ()))
    if unapplied := [step for step in steps if step not in applied]:
        raise ExportError(
            f"The image processor's {unapplied[0]} is not supported; remove it if the model was "
            "trained without it."
        )
    mean, std = np.zeros(3), np.ones(3)
    if processor.do_normalize:
        mean, std = mean + processor.image_mean, std * processor.image_std
    if processor.do_rescale and "rescale_offset" in steps:
        mean = mean + 1
    if "include_top" in steps:  # it divides by the deviation once more
        std = std * processor.image_std
    brightest = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    return {
        "interpolation": Image.Resampling(processor.resample).name.lower(),
        "mean": (mean / brightest).round(9).tolist(),
        "std": (std / brightest).round(9).tolist(),
        "bgr": "do_flip_channel_order" in steps,
    }


def _kind(processor: Any) -> str:
    return type(processor).__name__.partition("ImageProcessor")[0]


def _geometry(processor: Any) -> tuple[Resizing | None, Size | None]:
    """Read how an image processor resizes and crops. Some kinds resize past their `size`."""
    size, crop = dict(processor.size or {}) if processor.do_resize else {}, None
    if processor.do_center_crop:
        crop = processor.crop_size["width"], processor.crop_size["height"]
    if size.keys() == {"height", "width"}:
        return Resizing(**size, keep_shape=False, round_margins=False), crop
    if size.keys() != {"shortest_edge"}:
        return None, crop
    side, keep_shape, kind = size["shortest_edge"], True, _kind(processor)
    if kind == "ConvNext":  # which ResNet and RegNet use too
        crop, keep_shape = crop or (side, side), side < CONVNEXT_SQUASH_SIDE
    if kind in ("ConvNext", "PoolFormer") and keep_shape:
        side = int(side / (processor.crop_pct or 1))
    elif kind == "Levit":
        side = int(LEVIT_ENLARGEMENT * side)
    return Resizing(width=side, height=side, keep_shape=keep_shape, round_margins=False), crop


def _from_timm(checkpoint: Checkpoint) -> Declared:
    config = checkpoint.config
    pretrained = config.get("pretrained_cfg", config)
    options = {
        **architecture_options(checkpoint.source, config),
        **_problem(config.get("problem_type")),
        "interpolation": pretrained.get("interpolation"),
    }
    for name in ("mean", "std"):
        if pretrained.get(name) is not None:
            options[name] = np.broadcast_to(pretrained[name], 3).tolist()
    names = config.get("label_names") or pretrained.get("label_names")
    # timm's own ImageNet models name no classes; a fine-tune's are numbered until it does.
    if not names and checkpoint.source.startswith("timm/") and config.get("num_classes") == 1000:
        options["labels"] = IMAGENET
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    labels = list(map(str, names or range(config.get("num_classes", 0)))) or None

    mode, resize, crop = pretrained.get("crop_mode", "center"), None, None
    if "input_size" in pretrained:
        _, height, width = pretrained["input_size"]
        crop, share = (width, height), pretrained.get("crop_pct") or 0.875
        if mode in ("center", "squash"):
            outer = {"width": int(width / share), "height": int(height / share)}
            resize = Resizing(**outer, keep_shape=mode == "center", round_margins=True)
    return Declared(options, resize, crop, labels)
