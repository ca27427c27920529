"""The reference model for an adapter: transformers' base, with each update as a side branch.

It shares no step with the merge. transformers maps the names, ties the weights and runs the base.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import conversion_mapping, core_model_loading

from regard.errors import ExportError
from regard.export.checkpoints.adapters import Adapter, LoraLayer
from regard.export.checkpoints.merging import embedding_rows
from regard.export.checkpoints.reading import Weights


def load_unmerged(model_class: Any, config: Any, base: Weights, adapter: Adapter) -> Any:
    """Builds the model that PEFT would run. `config` is the adapted model's."""
    base_config = copy.deepcopy(config)
    if rows := embedding_rows(base):
        base_config.vocab_size = rows
    model = model_class.from_pretrained(
        None, state_dict=base, config=base_config, dtype="float32", ignore_mismatched_sizes=True
    )
    locate = _locator(model)
    for name, tensor in adapter.overwritten.items():
        getattr(*locate(name)).data = tensor  # this reaches the weights that are tied to it
    for name, tensor in (adapter.overwritten | adapter.copied).items():
        module, attribute = locate(name)
        setattr(module, attribute, nn.Parameter(tensor, requires_grad=False))
    for name, layer in adapter.layers.items():
        module, _ = locate(f"{name}.weight")
        module.register_forward_hook(partial(_add_branch, layer))
    if rows and rows != config.vocab_size:
        model.config.vocab_size = config.vocab_size
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias = F.pad(model.final_logits_bias, (0, config.vocab_size - rows))
    return model.requires_grad_(False)


def _locator(model: Any) -> Callable[[str], tuple[nn.Module, str]]:
    """Makes a function from a saved weight's name to its module, and its name in that."""
    rules = conversion_mapping.get_model_conversion_mapping(model)
    renamings = [each for each in rules if isinstance(each, core_model_loading.WeightRenaming)]
    known = model.state_dict()

    def locate(saved: str) -> tuple[nn.Module, str]:
        renamed, _ = core_model_loading.rename_source_key(saved, renamings, [])
        # An adapter for a backbone alone lacks the backbone's name in front.
        names = (
            start + x for start in ("", f"{model.base_model_prefix}.") for x in (saved, renamed)
        )
        if not (name := next((each for each in names if each in known), None)):
            raise ExportError(f"The adapter has {saved}, which {type(model).__name__} lacks.")
        module, _, attribute = name.rpartition(".")
        return model.get_submodule(module), attribute

    return locate


def _add_branch(
    layer: LoraLayer, module: Any, inputs: tuple[Tensor, ...], output: Tensor
) -> Tensor:
    x = inputs[0]
    if isinstance(module, nn.Embedding):
        branch = F.linear(F.embedding(x, layer.down.T), layer.up)
        return output + branch * layer.scale * getattr(module, "embed_scale", 1.0)
    if isinstance(module, nn.Conv2d):
        narrow = F.conv2d(x, layer.down, None, module.stride, module.padding, module.dilation)
        branch, by_output = F.conv2d(narrow, layer.up, layer.bias), [-1, 1, 1]
    else:
        branch, by_output = F.linear(F.linear(x, layer.down), layer.up, layer.bias), [-1]
    output = output + layer.scale * branch
    if layer.magnitude is None:
        return output
    direction = module.weight.flatten(1) + layer.scale * layer.up.flatten(1) @ layer.down.flatten(1)
    gain = layer.magnitude.flatten() / torch.linalg.vector_norm(direction, dim=1)
    bias = 0 if module.bias is None else module.bias.view(by_output)
    result: Tensor = (output - bias) * gain.view(by_output) + bias
    return result
