"""Estimates how much of int8's error in the logits each matrix product causes.

To first order, a product's part is its rounding error times the logits' gradient at that place.
So one backward pass for each input rates every product at once, whatever the architecture.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from regard.export.graphs.int8 import Int8Lowering, quantize_weight, round_input
from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Trace
from regard.runtime.devices.runner import Arrays

Forward = Callable[[Arrays], Tensor]
"""Computes the logits of a case that holds one input, with the weights that the graphs have."""

MAX_INPUTS = 8
# The traced calls after which int8 rounds a product's input in a way of its own.
_OPERATORS = {"relu": "Relu", "gelu": "Gelu", "quick_gelu": "Gelu", "mul": "Mul"}


@dataclass(frozen=True, eq=False)
class Product:
    """A matrix product that int8 would round."""

    weight: Tensor
    error: float
    """Its part of the logits' squared error, in a unit that all of a model's products share."""
    work: float
    """Its share of the multiply-adds of all such products."""


def rate_products(
    forward: Forward, cases: Sequence[Arrays], traces: Mapping[str, Trace], hints: Hints
) -> list[Product]:
    """Return the products that int8 would round, those with the most error for their work first."""
    # A layer that only reads other weights, as for SwinV2's position bias, is in no graph.
    traced = {weight for trace in traces.values() for weight in trace.linear_weights}
    rounding = _GatedRounding(traced - hints.precise_weights, hints)
    errors: dict[Tensor, float] = defaultdict(float)
    random = torch.Generator().manual_seed(0)
    for case in _single_inputs(cases):
        with torch.enable_grad():
            with rounding:
                logits = forward(case)
            if not rounding.gates:
                return []
            gates = [gate.opening for gate in rounding.gates]
            slopes = torch.autograd.grad(
                logits, gates, _random_direction(logits, random), materialize_grads=True
            )
        # Channels round independently of each other, so their squared errors add up.
        for gate, slope in zip(rounding.gates, slopes, strict=True):
            errors[gate.weight] += float(slope.square().sum())
        rounding.gates.clear()
    total = sum(rounding.multiply_adds.values())
    products = [
        Product(weight, errors[weight], count / total)
        for weight, count in rounding.multiply_adds.items()
    ]
    return sorted(products, key=lambda product: product.error / product.work, reverse=True)


def _single_inputs(cases: Sequence[Arrays]) -> Iterator[Arrays]:
    """Yield a few inputs one at a time, so that memory holds the activations of only one."""
    places = [(case, row) for case in cases for row in range(len(next(iter(case.values()))))]
    for case, row in places[:: -(-len(places) // MAX_INPUTS)]:
        yield {name: array[row : row + 1] for name, array in case.items()}


def _random_direction(logits: Tensor, random: torch.Generator) -> Tensor:
    """Return a direction along which an error's expected square is its whole squared length."""
    direction = torch.randn(logits.shape, generator=random)
    if logits.shape[-1] == 1:
        return direction
    return direction - direction.mean(-1, keepdim=True)  # as the check's distance is centred


class _Gate(NamedTuple):
    """Lets one product's rounding error in, channel by channel. It stays shut, at zero."""

    weight: Tensor
    opening: Tensor


class _GatedRounding(TorchFunctionMode):
    """Adds to each product its rounding errors times zero, which shows only in the gradients."""

    def __init__(self, weights: set[Tensor], hints: Hints) -> None:
        super().__init__()
        self.gates: list[_Gate] = []
        self.multiply_adds: dict[Tensor, int] = defaultdict(int)
        self._weights, self._hints = weights, hints
        self._quantize = functools.cache(quantize_weight)
        self._last_operator: str | None = None

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is F.linear and args[1] in self._weights:
            result = self._linear(*args, **kwargs or {})
        else:
            result = func(*args, **kwargs or {})
        self._last_operator = _OPERATORS.get(func.__name__)
        return result

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        self.multiply_adds[weight] += x.numel() * len(weight)
        input_error = round_input(x.detach(), self._last_operator, self._hints) - x.detach()
        exact = F.linear(x + self._gated(weight, input_error), weight)
        integers, scales = map(torch.from_numpy, self._quantize(weight, Int8Lowering.weight_levels))
        weight_error = x.detach() @ integers.float() * scales - exact.detach()
        result = exact + self._gated(weight, weight_error)
        return result if bias is None else result + bias

    def _gated(self, weight: Tensor, error: Tensor) -> Tensor:
        opening = torch.zeros(error.shape[-1], requires_grad=True)
        self.gates.append(_Gate(weight, opening))
        return opening * error
