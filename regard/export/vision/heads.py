"""Finds a classifier's head among a checkpoint's weights, under whatever name it was saved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import WeightTable, own_names, take
from regard.models.heads import HeadLayer
from regard.models.layers import ACTIVATIONS

BATCH_NORM_EPSILON = 1e-5
# More unknown layers than this are another model, such as CLIP's text tower, and no head.
MOST_LAYERS = 8
# What people call a head, or the first part of one. Any other needs --head-layers.
_USUAL_NAME = re.compile(r"(\w+_)?(classifier|head|fc|linear)\w*\.")


@dataclass(frozen=True)
class Head:
    saved_names: frozenset[str]
    """Its weights' names in the checkpoint."""
    weights: Weights
    """The same weights under the model's names, from first to last."""
    pre_logits: tuple[HeadLayer, ...]
    in_place: bool
    """Whether it lies where the library keeps its own head, and is not a wrapper's."""
    is_standard: bool
    """Whether it is the library's own single linear layer."""

    @property
    def input_width(self) -> int:
        return next(iter(self.weights.values())).shape[-1]


NO_HEAD = Head(frozenset(), {}, (), in_place=False, is_standard=False)


def find_head(weights: Weights, table: WeightTable, listed: Sequence[str] | None) -> Head:
    """Take the head that `--head-layers` lists, or else the one linear layer that can be it.

    A backbone alone has `NO_HEAD`.
    """
    known = own_names(weights, table)
    in_place = {name: own for name, own in known.items() if own and own.startswith("head.")}
    unknown = [name for name in weights if name not in known]
    found = _layer_names([*in_place, *filter(_USUAL_NAME.match, unknown)])
    steps = [each for each in listed or found if each != "dropout"]
    if listed:
        _check_listed(steps, _layer_names([*in_place, *unknown]), found)
    elif len(found) > 1:
        raise ExportError(
            f"The head has the layers {', '.join(found)}, and weights cannot show what lies "
            f"between them; list all in order, as in --head-layers {',relu,'.join(found)}, or "
            "leave out an unused one with --ignore."
        )
    elif not found:
        if not (others := _layer_names(unknown)):
            return NO_HEAD
        if len(others) > MOST_LAYERS:
            raise ExportError(
                f"The checkpoint has no classification head, and has layers such as {others[0]} "
                "that its backbone lacks; export a fine-tune of it, or leave out those with "
                "--ignore to export a model that only embeds."
            )
        raise ExportError(
            f"No layer has a head's usual name; if the head is among {', '.join(others)}, list its "
            "layers with --head-layers."
        )

    saved = frozenset(name for name in weights if name.rpartition(".")[0] in steps)
    left = {name: weights[name].float() for name in saved}
    standard = len(steps) == 1 and in_place.get(f"{steps[0]}.weight") == "head.weight"
    layers: list[HeadLayer] = []
    own: Weights = {}
    for index, step in enumerate(steps):
        layer, parameters = _read_layer(step, left, needs_bias=standard)
        holder = "head" if index == len(steps) - 1 else f"pre_logits.{index}"
        layers.append(layer)
        own |= {f"{holder}.{name}": tensor for name, tensor in parameters.items()}
    if left:
        raise ExportError(f"The checkpoint has a weight that its head's layers lack: {min(left)}.")
    if layers[-1].kind != "linear":
        raise ExportError(
            f"The head ends with {steps[-1]}; end --head-layers with the linear layer that gives "
            "the logits."
        )
    return Head(saved, own, tuple(layers[:-1]), saved <= in_place.keys(), standard)


def _layer_names(weight_names: Sequence[str]) -> list[str]:
    """Return the layers that these weights belong to, with numbers in their natural order."""
    layers = {name.removesuffix(".weight") for name in weight_names if name.endswith(".weight")}
    return sorted(layers, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(6), name))


def _check_listed(steps: list[str], available: list[str], found: list[str]) -> None:
    for step in steps or ["only dropout"]:
        if step not in available and step not in ACTIVATIONS:
            raise ExportError(
                f"--head-layers names {step}; choose among the layers "
                f"({', '.join(available)}) and the activations ({', '.join(ACTIVATIONS)})."
            )
    if unlisted := [name for name in found if name not in steps]:
        raise ExportError(
            f"--head-layers lacks {unlisted[0]}; list it, or leave it out with --ignore."
        )


def _read_layer(name: str, weights: Weights, needs_bias: bool) -> tuple[HeadLayer, Weights]:
    """Tell a layer's kind by its weights, and take them out of `weights`."""
    if name in ACTIVATIONS and f"{name}.weight" not in weights:
        return HeadLayer(name), {}
    weight = take(weights, f"{name}.weight")
    if weight.ndim not in (1, 2):
        raise ExportError(f"The head's {name} is neither a linear layer nor a norm.")
    parameters = {"weight": weight}
    if f"{name}.bias" in weights:
        parameters["bias"] = weights.pop(f"{name}.bias")
    elif not needs_bias:
        parameters["bias"] = torch.zeros(len(weight))
    if weight.ndim == 2:
        return HeadLayer("linear", len(weight)), parameters
    if f"{name}.running_mean" not in weights:
        return HeadLayer("layer_norm"), parameters
    weights.pop(f"{name}.num_batches_tracked", None)
    scale = weight / (take(weights, f"{name}.running_var") + BATCH_NORM_EPSILON).sqrt()
    shift = parameters["bias"] - take(weights, f"{name}.running_mean") * scale
    return HeadLayer("affine"), {"weight": scale, "bias": shift}
