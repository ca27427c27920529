"""Reads what a timm model's name and arguments say of it, beyond what its weights show."""

import re
from collections.abc import Mapping
from typing import Any

from regard.errors import ExportError

HEADS = {
    "tiny": 3,
    "xsmall": 4,
    "small": 6,
    "medium": 8,
    "betwixt": 10,
    "base": 12,
    **dict.fromkeys(("large", "so400m", "huge", "giant", "giantopt", "gigantic"), 16),
}
UNUSUAL_HEADS = {
    "vit_base_patch16_gap_224": 16,
    "vit_giant_patch14_dinov2": 24,
    "vit_giant_patch14_reg4_dinov2": 24,
}
POOLINGS = {None: None, "token": "class", "avg": "mean", "map": "pooler"}

# timm's other variants differ in ways that neither their weights nor their config show.
_VIT = re.compile(
    rf"(?:vit|deit3?|beit|beitv2)_(?P<size>{'|'.join(HEADS)})(?:_distilled)?_patch\d+"
    r"(?:(?:_clip|_clip_quickgelu|_siglip)?(?:_gap)?_\d+(?:_miil)?|(?:_reg4)?_dinov2)"
)
_SWIN = re.compile(r"swin_[a-z]+_patch\d+_window\d+_\d+")
_SWINV2 = re.compile(
    r"swinv2_[a-z]+_window(?:(?P<first_window>\d+)to)?(?P<window>\d+)_(?P<first_size>\d+)(?:to\d+)?"
)
# The shapes that only SigLIP 2 has. timm runs the rest with the exact GELU.
_SIGLIP_WITH_TANH = re.compile(r"base_patch32|large_patch16_\w+_512|so400m_patch16|giantopt")
# Beside those that are read, arguments that only set sizes or dropout are fine: the weights show
# the sizes.
_ARGUMENTS = re.compile(
    r"num_heads|global_pool|window_size|pretrained_window_sizes|img_size|patch_size|embed_dim"
    r"|depths?|mlp_ratio|qkv_bias|in_chans|num_classes|class_token|reg_tokens|fc_norm"
    r"|no_embed_class|init_values|dynamic_img_size|\w*drop\w*"
)


def architecture_options(source: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the export options that a timm config implies, with None for those left open."""
    name, arguments = str(config.get("architecture", "nameless")), config.get("model_args") or {}
    if found := _VIT.fullmatch(name):
        options = _vit_options(name, found["size"], arguments)
    elif found := _SWINV2.fullmatch(name):
        options = _swinv2_options(found, arguments)
    elif _SWIN.fullmatch(name):
        options = {}
    else:
        raise ExportError(
            f"{source} is a {name} model; of timm's, regard exports the plain vit with its clip, "
            "siglip and dinov2 forms, deit, deit3, beit, beitv2, swin and swinv2."
        )
    if unknown := [each for each in arguments if not _ARGUMENTS.fullmatch(each)]:
        raise ExportError(f"timm's model argument {unknown[0]} is not supported.")
    pool = arguments.get("global_pool", config.get("global_pool"))
    if pool not in POOLINGS:
        raise ExportError(f"timm's pooling {pool!r} is not supported, only token, avg and map.")
    return options | {"pooling": POOLINGS[pool]}


def _vit_options(name: str, size: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    heads, activation = UNUSUAL_HEADS.get(name, HEADS[size]), "gelu"
    if "quickgelu" in name:
        activation = "quick_gelu"
    elif "siglip" in name and _SIGLIP_WITH_TANH.search(name):
        activation = "gelu_new"
    elif "dinov2" in name and size == "giant":
        activation = "silu"
    return {"heads": arguments.get("num_heads", heads), "activation": activation}


def _swinv2_options(name: re.Match[str], arguments: Mapping[str, Any]) -> dict[str, Any]:
    window, pretrained = arguments.get("window_size", int(name["window"])), None
    if not isinstance(window, int):
        raise ExportError(f"timm's window_size {window} is not supported, only one number.")
    if name["first_window"]:  # which had shrunk to fit each stage, whose cells are 4 to 32 pixels
        sides = (int(name["first_size"]) // cell for cell in (4, 8, 16, 32))
        pretrained = [min(int(name["first_window"]), side) for side in sides]
    return {
        "window_size": window,
        "pretrained_window_sizes": arguments.get("pretrained_window_sizes", pretrained),
    }
