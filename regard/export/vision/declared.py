"""What a classifier's own config files say, in the terms of the options that override them."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import transformers
from PIL import Image

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.vision.timm_names import architecture_options
from regard.export_options import IMAGENET
from regard.manifest import Resizing

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
APPLIED_STEPS = ("do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb")
_STEP = re.compile(r"do_\w+|rescale_offset|include_top")


@dataclass(frozen=True)
class Declared:
    options: dict[str, Any] = field(default_factory=dict)
    resize: Resizing | None = None
    crop: tuple[int, int] | None = None
    labels: list[str] | None = None
    processor: Any = None
    """transformers' own, to check regard's preprocessing against."""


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
    backbone = getattr(config, "vision_config", config)
    swiglu = getattr(backbone, "use_swiglu_ffn", False)
    options = {
        "heads": getattr(backbone, "num_attention_heads", None),
        "activation": "silu" if swiglu else backbone.hidden_act,
        "norm_epsilon": backbone.layer_norm_eps,
        "window_size": getattr(backbone, "window_size", None),
        "pretrained_window_sizes": getattr(backbone, "pretrained_window_sizes", None),
        "config_height": int(np.ravel(backbone.image_size)[0]),
        **_problem(config.problem_type),
    }
    labels = [str(config.id2label[index]) for index in range(config.num_labels)]
    if not any((checkpoint.folder / name).is_file() for name in PROCESSOR_FILES):
        return Declared(options, labels=labels)
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint.folder, backend="pil")
    for key, value in processor.to_dict().items():
        if value and key not in APPLIED_STEPS and _STEP.fullmatch(key):
            raise ExportError(
                f"The image processor's {key} is not supported; remove it if the model was "
                "trained without it."
            )
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    brightest = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    options |= {
        "interpolation": Image.Resampling(processor.resample).name.lower(),
        "mean": (np.broadcast_to(mean, 3) / brightest).round(9).tolist(),
        "std": (np.broadcast_to(std, 3) / brightest).round(9).tolist(),
    }
    size, crop = dict(processor.size or {}) if processor.do_resize else {}, None
    if processor.do_center_crop:
        crop = processor.crop_size["width"], processor.crop_size["height"]
    resize = None
    if size.keys() == {"height", "width"}:
        resize = Resizing(**size, keep_shape=False, round_margins=False)
    elif size.keys() == {"shortest_edge"}:
        side = size["shortest_edge"]
        resize = Resizing(width=side, height=side, keep_shape=True, round_margins=False)
    return Declared(options, resize, crop, labels, processor)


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
