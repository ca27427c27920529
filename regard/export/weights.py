"""Loads a checkpoint's weights through a strict table of names."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from regard.errors import ExportError

WeightTable = Mapping[str, str | None]
"""The start of a checkpoint's name -> the model's. `#` is a number; None marks an unused weight."""


def rename(weights: Mapping[str, Tensor], table: WeightTable) -> dict[str, Tensor]:
    rules = [
        (re.compile(re.escape(start).replace(r"\#", r"(\d+)") + r"(?=\.|$)"), new)
        for start, new in table.items()
    ]
    renamed = {}
    for name, tensor in weights.items():
        matches = ((found, new) for pattern, new in rules if (found := pattern.match(name)))
        if (rule := next(matches, None)) is None:
            raise ExportError(f"The checkpoint has a weight that its architecture lacks: {name}.")
        found, new = rule
        if new is not None:
            renamed[new.replace("#", "{}").format(*found.groups()) + name[found.end() :]] = tensor
    return renamed


def load(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Give the model these weights, each of which it must need, and no fewer."""
    needed = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    for name in sorted(needed.keys() | weights.keys()):
        if name not in weights:
            raise ExportError(f"The checkpoint has no weight for {name}.")
        if name not in needed:
            raise ExportError(f"The checkpoint has a weight for {name}, which its config lacks.")
        if (shape := tuple(weights[name].shape)) != needed[name]:
            raise ExportError(f"The weight for {name} is {shape}; the config says {needed[name]}.")
    model.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    model.requires_grad_(False)
