"""What a classifier's own config files say, in the terms of the options that override them."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import transformers
from PIL import Image

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export_options import IMAGENET
from regard.manifest import Resizing

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
APPLIED_STEPS = ("do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb")
_STEP = re.compile(r"do_\w+|rescale_offset|include_top")
TIMM_HEADS = {"tiny": 3, "small": 6, "medium": 8, "base": 12, "large": 16, "huge": 16, "giant": 16}
# timm's other variants differ in ways that neither their weights nor their config show.
_TIMM_MODEL = re.compile(
    rf"(?:vit|deit3?)_({'|'.join(TIMM_HEADS)})(?:_distilled)?_patch\d+(?:_gap)?_\d+(?:_miil)?"
    r"|swin_[a-z]+_patch\d+_window\d+_\d+"
)
# Beside these, arguments that only set sizes or dropout are fine: the weights show the sizes.
_TIMM_ARGUMENTS = re.compile(
    r"num_heads|global_pool|img_size|patch_size|window_size|embed_dim|depths?|mlp_ratio|qkv_bias"
    r"|in_chans|num_classes|class_token|fc_norm|no_embed_class|init_values|\w*drop\w*"
)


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
    options = {
        "heads": getattr(config, "num_attention_heads", None),
        "activation": config.hidden_act,
        "norm_epsilon": config.layer_norm_eps,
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
    arguments, pretrained = config.get("model_args") or {}, config.get("pretrained_cfg", config)
    if not (known := _TIMM_MODEL.fullmatch(str(config.get("architecture")))):
        raise ExportError(
            f"{checkpoint.source} is a {config.get('architecture', 'nameless')} model; of timm's, "
            "regard exports the plain vit, deit, deit3 and swin."
        )
    if unknown := [name for name in arguments if not _TIMM_ARGUMENTS.fullmatch(name)]:
        raise ExportError(f"timm's model argument {unknown[0]} is not supported.")
    pool = arguments.get("global_pool", config.get("global_pool"))
    if pool not in (None, "token", "avg"):
        raise ExportError(f"timm's pooling {pool!r} is not supported, only token and avg.")
    options = {
        "heads": known[1] and arguments.get("num_heads", TIMM_HEADS[known[1]]),
        "pooling": {"token": "class", "avg": "mean"}.get(str(pool)),
        **_problem(config.get("problem_type")),
        **{name: pretrained.get(name) for name in ("interpolation", "mean", "std")},
    }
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
