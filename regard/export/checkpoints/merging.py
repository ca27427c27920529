"""Merges a LoRA adapter into its base's weights, in fp32."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.adapters import Adapter, LoraLayer, unstack
from regard.export.checkpoints.reading import Weights

# A base and its adapter may each have transformers 4's names or 5's. These rules, in this order,
# give both the same one.
_RENAMES = {
    r"^model\.": "",
    r"\bencoder\.layer\.": "layers.",
    r"\.(?:attention|self)\.([qkv])(?:uery|ey|alue)\.": r".\1_proj.",
    r"\.attention\.output\.dense\.": ".attention.o_proj.",
    r"\.intermediate\.dense\.": ".mlp.fc1.",
    r"\.output\.dense\.": ".mlp.fc2.",
    r"\.weights_out\.": ".down_proj.",
    r"\.self\.(?=relative_position_bias_table)": ".relative_position_bias.",
}
# Of these, a translator's checkpoint may keep only one.
TIED = (
    "shared.weight",
    "decoder.embed_tokens.weight",
    "encoder.embed_tokens.weight",
    "lm_head.weight",
)


def merge(base: Weights, adapter: Adapter) -> Weights:
    """Returns the weights of the adapted model, under the base's names."""
    base = unstack(base)
    names = {_common_name(name): name for name in base}
    merged = base | _tied_copies(base, names)
    names |= {_common_name(name): name for name in merged}
    for saved, tensor in adapter.overwritten.items():
        for name in _tied_to(_find(saved, names), merged, names):
            merged[name] = tensor
    for saved, tensor in (adapter.overwritten | adapter.copied).items():
        merged[_find(saved, names)] = tensor
    for module, layer in adapter.layers.items():
        name = _required(f"{module}.weight", merged, names)
        merged[name] = _updated(merged[name].float(), layer, module)
        if layer.bias is not None:
            name = _required(f"{module}.bias", merged, names)
            merged[name] = merged[name].float() + layer.scale * layer.bias
    return merged


def embedding_rows(weights: Weights) -> int | None:
    """Counts a translator's source tokens. A classifier has none."""
    tensors = {_common_name(name): tensor for name, tensor in weights.items()}
    found = tensors.get("encoder.embed_tokens.weight", tensors.get("shared.weight"))
    return None if found is None else len(found)


def _updated(weight: Tensor, layer: LoraLayer, module: str) -> Tensor:
    update = torch.tensordot(layer.up.flatten(1), layer.down, dims=1)
    if layer.is_embedding:
        update = update.T
    if update.shape != weight.shape:
        raise ExportError(
            f"The adapter's update for {module} is {tuple(update.shape)}, and the base's weight "
            f"{tuple(weight.shape)}; name the model that it was trained on with --base."
        )
    weight = weight + layer.scale * update
    if layer.magnitude is None:
        return weight
    rows = weight.flatten(1)
    lengths: Tensor = rows.norm(dim=1, keepdim=True)
    return (rows * layer.magnitude.reshape(-1, 1) / lengths).view_as(weight)


def _common_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _find(saved: str, names: Mapping[str, str]) -> str:
    """Finds the base's name for one of the adapter's. A new head keeps its own."""
    common = _common_name(saved)
    # A base without a head lacks the backbone's name, such as `vit.`, in front of its weights.
    return names.get(common) or names.get(common.partition(".")[2], saved)


def _required(saved: str, weights: Weights, names: Mapping[str, str]) -> str:
    if (name := _find(saved, names)) not in weights:
        raise ExportError(
            f"The adapter updates {saved}, which its base lacks; name the model that it was "
            "trained on with --base."
        )
    return name


def _tied_copies(base: Weights, names: Mapping[str, str]) -> Weights:
    """Makes the tied weights that the base left out, since an adapter may change one alone."""
    if not (kept := next((names[each] for each in TIED if each in names), None)):
        return {}
    prefix = "model." if any(name.startswith("model.") for name in base) else ""
    missing = (each for each in TIED if each not in names)
    return {each if each == "lm_head.weight" else prefix + each: base[kept] for each in missing}


def _tied_to(name: str, weights: Weights, names: Mapping[str, str]) -> list[str]:
    tied = [names[each] for each in TIED if each in names]
    if name not in tied:
        return []
    return [each for each in tied if torch.equal(weights[each].float(), weights[name].float())]
