"""The layers that a fine-tune puts between a backbone's features and its last linear layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, empty, nn

from regard.models.layers import ACTIVATIONS
from regard.models.modules import Identity, LayerNorm, Linear, Module


@dataclass(frozen=True)
class HeadLayer:
    kind: str
    """`linear`, `layer_norm`, `affine` or an activation's name."""
    width: int | None = None
    """A linear layer's outputs. The others keep their input's width."""


class Affine(Module):
    """Scales and shifts each channel, which is all that a trained batch norm does."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(empty(width))
        self.bias = nn.Parameter(empty(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight + self.bias


class Activation(Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.function = ACTIVATIONS[name]

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class PreLogits(Module, nn.Sequential):
    """Applies the layers in order; most models have none. `width` is that of their output."""

    def __init__(self, width: int, layers: Sequence[HeadLayer]) -> None:
        super().__init__()
        for layer in layers:
            self.append(_make_layer(layer, width))
            width = layer.width or width
        self.width = width


def make_head(width: int, classes: int) -> Module:
    """Make the last layer. With no classes, a model gives its pooled output, as in timm."""
    return Linear(width, classes) if classes else Identity()


def _make_layer(layer: HeadLayer, width: int) -> Module:
    match layer.kind:
        case "linear":
            return Linear(width, layer.width or width)
        case "layer_norm":
            return LayerNorm(width)
        case "affine":
            return Affine(width)
    return Activation(layer.kind)
