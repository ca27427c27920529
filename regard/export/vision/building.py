"""Makes a ViT or a Swin from renamed weights, whose shapes say most of its config."""

from collections.abc import Mapping
from typing import Any

import torch

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import rename, shape_of, supported_activation
from regard.export.vision.building_swin import build_swin
from regard.export.vision.building_vit import build_vit, is_gated
from regard.export.vision.families import Family, SwinFamily, ViTFamily
from regard.export.vision.heads import Head
from regard.manifest import Preprocessing
from regard.models.heads import HeadLayer
from regard.models.layers import Patches
from regard.models.swin import Swin
from regard.models.vit import ViT

KERNEL = "embedding.projection.weight"
# BT.601's weights for red, green and blue, by which Pillow and torchvision turn a picture grey.
LUMA = (0.299, 0.587, 0.114)


def own_weights(family: Family, weights: Weights, head: Head) -> Weights:
    """Return all the weights under the model's names, with zeros for the biases that it lacks."""
    backbone = {name: tensor for name, tensor in weights.items() if name not in head.saved_names}
    renamed = rename(backbone, family.table) | head.weights
    qkv_bias = _has_qkv_bias(renamed)
    for name, tensor in list(renamed.items()):
        layer = name.removesuffix(".weight")
        if layer.endswith(family.unbiased) and (qkv_bias or ".attention." not in layer):
            renamed[f"{layer}.bias"] = torch.zeros(len(tensor))
    return renamed


def is_grey(weights: Weights) -> bool:
    return shape_of(weights, KERNEL)[1] == 1


def build_classifier(
    family: Family,
    weights: Weights,
    pre_logits: tuple[HeadLayer, ...],
    settings: Mapping[str, Any],
    preprocessing: Preprocessing,
    trained_size: tuple[int, int],
) -> ViT | Swin:
    """Build the model. `trained_size` is the width and height that its weights are said to fit."""
    width, channels, size, other_side = shape_of(weights, KERNEL)
    if channels not in (1, 3) or size != other_side:
        raise ExportError(
            f"The model takes {size}x{other_side} patches of {channels} channels; "
            "only square patches of 1 or 3 are supported."
        )
    if min(preprocessing.width, preprocessing.height) < size:
        raise ExportError(f"The picture size is smaller than one patch of {size} pixels.")
    # A convolution keeps its channels first, and pictures arrive with them last.
    kernel = weights[KERNEL].permute(0, 2, 3, 1)
    if channels == 1:  # luma is linear in the colours, so the kernel can compute it
        kernel = kernel * torch.tensor(LUMA)
    weights = weights | {KERNEL: kernel.flatten(1)}
    scale = tuple(1 / (255 * std) for std in preprocessing.std)
    shift = tuple(-a / b for a, b in zip(preprocessing.mean, preprocessing.std, strict=True))
    padded = isinstance(family, SwinFamily) and family.pad_patches
    activation = settings.get("activation", "silu" if is_gated(weights) else family.activation)
    shared = {
        "patches": Patches(preprocessing.height, preprocessing.width, size, scale, shift, padded),
        "classes": len(weights.get("head.weight", ())),
        "width": width,
        "activation": supported_activation(activation),
        "norm_epsilon": settings.get("norm_epsilon", family.norm_epsilon),
        "qkv_bias": _has_qkv_bias(weights),
        "pre_logits": pre_logits,
    }
    if isinstance(family, SwinFamily):
        return build_swin(family, weights, shared, settings, trained_size[1])
    assert isinstance(family, ViTFamily)
    trained_grid = trained_size[1] // size, trained_size[0] // size
    return build_vit(family, weights, shared, settings, trained_grid)


def _has_qkv_bias(weights: Weights) -> bool:
    return any(name.endswith("query.bias") for name in weights)
