"""Reads a LoRA adapter as PEFT saved it, and refuses what cannot be merged exactly."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from regard.checkpoint_folders import ADAPTER_CONFIG_FILE, ADAPTER_FILES, read_json
from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights, read_state

# A setting that is in neither of these, and is switched on, may be a variant of LoRA.
APPLIED_SETTINGS = {
    *("peft_type", "base_model_name_or_path", "revision", "modules_to_save", "init_lora_weights"),
    *("lora_alpha", "alpha_pattern", "use_rslora"),
}
# The saved weights show what these chose, or they only matter in training.
IDLE_SETTINGS = {
    *("r", "rank_pattern", "bias", "lora_bias", "use_dora", "ensure_weight_tying"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    *("task_type", "auto_mapping", "peft_version", "inference_mode", "merge_weights"),
    *("lora_dropout", "fan_in_fan_out", "megatron_core", "qalora_group_size", "runtime_config"),
    *("eva_config", "corda_config", "loftq_config"),
}
# The others, such as PiSSA, change the base's weights before training starts.
PLAIN_INITIALIZATIONS = (True, False, "gaussian", "eva", "orthogonal", "nora")

_MERGE_IT = "merge it with merge_and_unload(), save that to a new folder, and export that folder"
_PEFT_WRAPPERS = re.compile(
    r"^base_model\.model\.|(?<=\.)(?:base_layer|modules_to_save(?:\.default)?|_orig_mod)\."
)
# DINOv2's SwiGLU is one layer in files and in transformers 4, and two in transformers 5.
_STACKED, _HALVES = "mlp.weights_in", ("mlp.gate_proj", "mlp.up_proj")
_LINEAR = {"lora_A.weight": "down", "lora_B.weight": "up"}
_EMBEDDING = {"lora_embedding_A": "down", "lora_embedding_B": "up"}
_EXTRAS = {"lora_B.bias": "bias", "lora_magnitude_vector": "magnitude"}


@dataclass(frozen=True)
class LoraLayer:
    """The low-rank update of one module (Hu et al., 2021)."""

    down: Tensor
    """The paper's A: [rank, inputs], and then a convolution's kernel."""
    up: Tensor
    """The paper's B: [outputs, rank]."""
    scale: float
    is_embedding: bool
    bias: Tensor | None = None
    magnitude: Tensor | None = None
    """DoRA's length for each output's weights (Liu et al., 2024)."""


@dataclass(frozen=True)
class Adapter:
    layers: dict[str, LoraLayer]
    """By the name of the module that each one updates."""
    copied: Weights
    """The weights of `modules_to_save`. PEFT trains copies of those, which nothing is tied to."""
    overwritten: Weights
    """The base's own weights where they changed: biases, and resized embeddings."""
    model_class: str = ""
    """The name of the class that PEFT adapted, where it recorded one."""


def read_adapter(folder: Path) -> Adapter:
    if not (folder / ADAPTER_CONFIG_FILE).is_file():
        raise ExportError(f"The adapter in {folder} has no {ADAPTER_CONFIG_FILE} beside it.")
    config = read_json(folder / ADAPTER_CONFIG_FILE)
    _refuse_variants(config)
    if not (file := next((x for name in ADAPTER_FILES if (x := folder / name).is_file()), None)):
        raise ExportError(f"The PEFT adapter in {folder} has no {' or '.join(ADAPTER_FILES)}.")
    factors: dict[str, Weights] = defaultdict(dict)
    copied: Weights = {}
    overwritten: Weights = {}
    for saved, tensor in read_state(file).items():
        if ".original_module." in saved:  # the base's own, which a trained copy replaces
            continue
        name = _PEFT_WRAPPERS.sub("", saved)
        module, marker, part = name.partition(".lora_")
        if marker:
            factors[module][f"lora_{part}"] = tensor.float()
        elif _is_in_saved_module(name, config):
            copied[name] = tensor.float()
        else:
            overwritten[name] = tensor.float()
    layers = {module: _layer(module, parts, config) for module, parts in factors.items()}
    for module in [each for each in layers if each.endswith(_STACKED)]:
        layers |= _halves(module, layers.pop(module))
    model_class = (config.get("auto_mapping") or {}).get("base_model_class", "")
    return Adapter(layers, unstack(copied), unstack(overwritten), model_class)


def unstack(weights: Weights) -> Weights:
    """Splits each stacked SwiGLU layer, so that a base and an adapter have the same layers."""
    split: Weights = {}
    for name, tensor in weights.items():
        if f"{_STACKED}." in name:
            names = (name.replace(_STACKED, half) for half in _HALVES)
            split.update(zip(names, tensor.chunk(2), strict=True))
        else:
            split[name] = tensor
    return split


def _halves(module: str, layer: LoraLayer) -> dict[str, LoraLayer]:
    by_output = {"up": layer.up, "bias": layer.bias, "magnitude": layer.magnitude}
    halves = {}
    for n, half in enumerate(_HALVES):
        parts: dict[str, Any] = {k: x.chunk(2)[n] for k, x in by_output.items() if x is not None}
        halves[module.replace(_STACKED, half)] = replace(layer, **parts)
    return halves


def _refuse_variants(config: dict[str, Any]) -> None:
    if (method := config.get("peft_type")) != "LORA":
        raise ExportError(
            f"The PEFT adapter's method is {method}, and regard merges only LoRA. Where PEFT can, "
            f"{_MERGE_IT}."
        )
    for name, value in config.items():
        if value and name not in APPLIED_SETTINGS | IDLE_SETTINGS:
            raise ExportError(
                f"regard does not apply {name} in {ADAPTER_CONFIG_FILE}; {_MERGE_IT}."
            )
    if (start := config.get("init_lora_weights", True)) not in PLAIN_INITIALIZATIONS:
        raise ExportError(
            f"The adapter's init_lora_weights is {start}, which may have changed its base; "
            f"{_MERGE_IT}."
        )


def _is_in_saved_module(name: str, config: dict[str, Any]) -> bool:
    return any(f"{module}." in name for module in config.get("modules_to_save") or ())


def _layer(module: str, parts: Weights, config: dict[str, Any]) -> LoraLayer:
    is_embedding = parts.keys() == _EMBEDDING.keys()
    if not is_embedding and parts.keys() - _EXTRAS.keys() != _LINEAR.keys():
        raise ExportError(
            f"regard cannot merge the adapter's {', '.join(sorted(parts))} for {module}; "
            f"{_MERGE_IT}."
        )
    roles = _LINEAR | _EMBEDDING | _EXTRAS
    tensors = {roles[name]: tensor for name, tensor in parts.items()}
    down, up = tensors["down"], tensors["up"]
    if min(down.ndim, up.ndim) < 2 or not 0 < len(down) == up.shape[1]:
        raise ExportError(
            f"The adapter's factors for {module} are {tuple(down.shape)} and {tuple(up.shape)}; "
            "if DeepSpeed or FSDP sharded them, gather them before saving."
        )
    return LoraLayer(scale=_scale(module, len(down), config), is_embedding=is_embedding, **tensors)


def _scale(module: str, rank: int, config: dict[str, Any]) -> float:
    """Computes an update's factor. The first pattern that fits the end of its name sets alpha."""
    patterns = config.get("alpha_pattern") or {}
    try:
        fitting = [x for key, x in patterns.items() if re.search(rf"(?:^|\.)(?:{key})$", module)]
        alpha = float(fitting[0] if fitting else config["lora_alpha"])
    except (re.error, KeyError, TypeError, ValueError) as error:
        raise ExportError(
            f"{ADAPTER_CONFIG_FILE} has no valid lora_alpha or alpha_pattern for {module}."
        ) from error
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
