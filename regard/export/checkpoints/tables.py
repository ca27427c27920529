"""Gives a model a checkpoint's weights, through a strict table of names."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import torch
from torch import nn

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.models.layers import ACTIVATIONS

Model = TypeVar("Model", bound=nn.Module)

WeightTable = Mapping[str, str | None]
"""The start of a checkpoint's name -> the model's. `#` is a number; None marks an unused weight.

The first entry that fits applies. A weight renamed to `qkv` or `kv` is several, stacked.
"""

_STACKED = {"qkv": ("query", "key", "value"), "kv": ("key", "value")}


def own_names(names: Iterable[str], table: WeightTable) -> dict[str, str | None]:
    """Return the model's name for each weight that the table knows, or None for an unused one."""
    rules = [
        (re.compile(re.escape(start).replace(r"\#", r"(\d+)") + r"(?=\.|$)"), new)
        for start, new in table.items()
    ]
    known = {}
    for name in names:
        for pattern, new in rules:
            if found := pattern.match(name):
                rest = name[found.end() :]
                known[name] = new and new.replace("#", "{}").format(*found.groups()) + rest
                break
    return known


def rename(weights: Weights, table: WeightTable) -> Weights:
    known = own_names(weights, table)
    renamed: Weights = {}
    for name, tensor in weights.items():
        if name not in known:
            raise ExportError(
                f"The checkpoint has a weight that its architecture lacks: {name}. "
                "If the model does not use it, pass --ignore."
            )
        if (own := known[name]) is None:
            continue
        if stack := next((each for each in _STACKED if f".{each}." in own), None):
            parts = zip(_STACKED[stack], tensor.float().chunk(len(_STACKED[stack])), strict=True)
            renamed |= {own.replace(stack, part): each for part, each in parts}
        elif own in renamed:
            raise ExportError(f"The checkpoint has two weights for {own}, one being {name}.")
        else:
            renamed[own] = tensor.float()
    return renamed


def shape_of(weights: Weights, name: str) -> torch.Size:
    if name not in weights:
        raise ExportError(f"The checkpoint has no weight for {name}.")
    return weights[name].shape


def take(weights: Weights, name: str) -> torch.Tensor:
    """Remove and return a weight that the checkpoint must have."""
    shape_of(weights, name)
    return weights.pop(name)


def count_numbered(weights: Weights, start: str) -> int:
    """How many modules are called `start.0`, `start.1` and so on."""
    numbers = (re.match(rf"{re.escape(start)}\.(\d+)\.", name) for name in weights)
    return len({found[1] for found in numbers if found})


def head_size(width: int, heads: int) -> int:
    if width % heads:
        raise ExportError(f"{heads} heads do not divide the model's width of {width}.")
    return width // heads


def supported_activation(name: str) -> str:
    if name not in ACTIVATIONS:
        raise ExportError(f"The activation {name} is not supported, only {', '.join(ACTIVATIONS)}.")
    return name


def build(make: Callable[[], Model], weights: Weights) -> Model:
    """A model with these weights, each of which it must need, and no fewer."""
    with torch.device("meta"):
        model = make()
    needed = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    for name in sorted(needed.keys() | weights.keys()):
        shape = tuple(shape_of(weights, name))
        if name not in needed:
            raise ExportError(f"The checkpoint has a weight for {name}, which its config lacks.")
        if shape != needed[name]:
            raise ExportError(f"The weight for {name} is {shape}; the config says {needed[name]}.")
    model.load_state_dict(weights, assign=True)
    return model.requires_grad_(False)
