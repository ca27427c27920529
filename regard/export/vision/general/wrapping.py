"""Gives any PyTorch picture classifier the inputs and outputs of regard's `classify` graph."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from regard.errors import ExportError, first_line
from regard.export.vision.oracles import normalize
from regard.manifest import Preprocessing


class Wrapped(nn.Module):
    """Takes uint8 [batch, height, width, 3], and gives `logits` and perhaps an `embedding`."""

    def __init__(self, module: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.module, self.preprocessing = module, preprocessing

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return run_classifier(self.module, normalize(pixels, self.preprocessing))


def run_classifier(module: nn.Module, inputs: Tensor) -> dict[str, Tensor]:
    """Compute the `logits`. If a linear layer gives them, what it reads is the `embedding`."""
    calls: list[tuple[tuple[Tensor, ...], Tensor]] = []
    with contextlib.ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                hook = layer.register_forward_hook(lambda _, x, y: calls.append((x, y)))
                hooks.enter_context(hook)
        logits = _logits_in(module(inputs))
    outputs = {"logits": logits[:, None] if logits.ndim == 1 else logits}
    for arguments, result in calls:
        if result is logits and arguments and logits.ndim == 2:
            outputs["embedding"] = arguments[0]
    return outputs


def evaluation_copy(module: nn.Module) -> nn.Module:
    """Copy a module to fp32 on the CPU in evaluation mode, and leave the user's own as it is."""
    module = getattr(module, "_orig_mod", module)  # torch.compile's wrapper cannot be traced
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return evaluation_copy(module.module)
    # deepcopy refuses a tensor with a history, such as one that a training step left behind.
    detached = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        copied = copy.deepcopy(module, detached)
    except Exception as error:  # whatever the module's attributes raise
        raise ExportError(f"The module cannot be copied: {first_line(error)}") from error
    copied.cpu().float().eval()
    for parameter in copied.parameters():
        parameter.requires_grad_(False)
    return copied


def find_channels(module: nn.Module, preprocessing: Preprocessing) -> int:
    """Tell whether a module takes three channels or one, which only running it can show."""
    faults = []
    for channels in (3, 1):
        shape = [2, channels, preprocessing.height, preprocessing.width]
        try:
            logits = run_classifier(module, torch.zeros(shape))["logits"]
        except Exception as error:  # whatever the user's code raises
            faults.append(f"fails on a batch of shape {shape}: {first_line(error)}")
            continue
        if logits.ndim == 2 and len(logits) == shape[0]:
            return channels
        faults.append(f"turns a batch of shape {shape} into {list(logits.shape)}")
    raise ExportError(
        "The model must take a batch of normalized pictures and give [batch, classes] logits, "
        f"and it {faults[0]}"
    )


def _logits_in(output: Any) -> Tensor:
    """Find the logits in what a module returns: a tensor, a mapping or a tuple."""
    if isinstance(output, Mapping):
        output = output.get("logits")
    elif isinstance(output, tuple | list):
        output = getattr(output, "logits", output[0])
    if not isinstance(output, Tensor):
        raise TypeError("it returns no tensor, no tuple that starts with one, and no `logits`")
    return output
