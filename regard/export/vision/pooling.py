"""Settles what a ViT's head reads, and turns a library's pooler into the model's own layers."""

from typing import Any

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import shape_of
from regard.export.vision.families import ViTFamily
from regard.export.vision.heads import NO_HEAD, Head
from regard.models.heads import HeadLayer

POOLER = "pooler."


def choose_pooling(family: ViTFamily, weights: Weights, head: Head, checkpoint: Checkpoint) -> str:
    """Return the pooling of the library's classifier, unless the head may well read another."""
    if family.library == "transformers" and head is NO_HEAD:
        return _backbone_pooling(weights)
    if family.library == "transformers" and not _is_own_classifier(
        family, weights, head, checkpoint
    ):
        raise ExportError(
            f"{checkpoint.source} does not say what its head reads; give --pooling class for the "
            "first token of last_hidden_state, mean for the mean of its patches, class+mean for "
            "both, or pooler for pooler_output."
        )
    if family.pooling:
        return family.pooling
    return "mean" if "pooled_norm.weight" in weights or "class_token" not in weights else "class"


def _backbone_pooling(weights: Weights) -> str:
    """Choose what gives transformers' `pooler_output`, as far as the pooler was saved."""
    if any(name.startswith(POOLER) for name in weights):
        return "pooler"
    return "class" if "class_token" in weights else "mean"


def _is_own_classifier(
    family: ViTFamily, weights: Weights, head: Head, checkpoint: Checkpoint
) -> bool:
    """Tell transformers' classifier from a wrapper, which may read any of a backbone's outputs."""
    if not head.in_place:
        return False
    if checkpoint.adapter and "ForImageClassification" in checkpoint.adapter.model_class:
        return True
    classes = checkpoint.config.get("architectures") or ()
    if checkpoint.has_own_config and all("ForImageClassification" in name for name in classes):
        return True
    if family.pooling == "class+mean":
        return head.input_width == 2 * _width(weights)
    return family.pooling == "pooler" or not any(name.startswith(POOLER) for name in weights)


def apply_pooling(
    family: ViTFamily, weights: Weights, pooling: str, pre_logits: tuple[HeadLayer, ...]
) -> dict[str, Any]:
    """Rename or drop the pooler's weights, in place, and return the config's pooling fields."""
    fields: dict[str, Any] = {"pooling": pooling, "pre_logits": pre_logits}
    if _move(weights, "pooled_norm.", "norm."):
        fields["norm_after_mean"] = True
    if pooling == "pooler":
        fields |= _adopt_pooler(family, weights, pre_logits)
    elif any(name.endswith("_norm.weight") for name in _move(weights, POOLER, None)):
        fields["final_norm"] = False  # CLIP's is its pooler's, and so is a mean-pooled BEiT's
    if fields["pooling"] in ("class", "class+mean") and "class_token" not in weights:
        raise ExportError("The model has no class token for its head to read; use --pooling mean.")
    return fields


def _adopt_pooler(
    family: ViTFamily, weights: Weights, pre_logits: tuple[HeadLayer, ...]
) -> dict[str, Any]:
    """Make the pooler part of the model. Its weights show what it does."""
    if _move(weights, f"{POOLER}class_norm.", "norm."):
        return {"pooling": "class"}
    if _move(weights, f"{POOLER}mean_norm.", "norm."):
        return {"pooling": "mean", "norm_after_mean": True}
    if f"{POOLER}dense.weight" in weights:
        for index in reversed(range(len(pre_logits))):
            _move(weights, f"pre_logits.{index}.", f"pre_logits.{index + 2}.")
        _move(weights, f"{POOLER}dense.", "pre_logits.0.")
        dense = HeadLayer("linear", _width(weights)), HeadLayer("tanh")
        return {"pooling": "class", "pre_logits": dense + pre_logits}
    if _move(weights, POOLER, "pool."):
        return {"pooling": "attention"}
    if family.library != "transformers" or f"{POOLER}dense" in family.table:
        raise ExportError("The checkpoint has no pooler; give --pooling class or mean.")
    return {"pooling": "class"}  # DINOv2's, and that of a BEiT that takes no mean


def _width(weights: Weights) -> int:
    return shape_of(weights, "embedding.projection.weight")[0]


def _move(weights: Weights, start: str, new_start: str | None) -> Weights:
    """Give the names that start so a new start, or drop them. Return them without either."""
    moved = {
        name.removeprefix(start): weights.pop(name)
        for name in list(weights)
        if name.startswith(start)
    }
    if new_start is None:
        return moved
    for name, tensor in moved.items():
        if weights.setdefault(f"{new_start}{name}", tensor) is not tensor:
            raise ExportError(f"The checkpoint has two weights for {new_start}{name}.")
    return moved
