"""Records what a function does to its inputs, with torch.fx.

Only the inputs are symbolic. Whatever depends on weights alone is computed on the spot and
recorded as a constant, so masks, index tables and biases cost nothing when the graph runs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, fx


@dataclass(frozen=True)
class Input:
    """A named size is dynamic. `float` and `cached` stand for the precision's own types."""

    dtype: Literal["float", "cached", "int64", "uint8"]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Trace:
    graph: fx.Graph
    inputs: Mapping[str, Input]
    outputs: Mapping[str, fx.Node]

    @property
    def has_cache(self) -> bool:
        """Whether the graph reads or writes a key-value cache."""
        return any(each.dtype == "cached" for each in self.inputs.values())

    @property
    def linear_weights(self) -> set[Tensor]:
        """The weights of the linear layers that run in the graph."""
        return {node.args[1] for node in self.graph.nodes if node.target is F.linear}


class _Tracer(fx.proxy.GraphAppendingTracer):
    def create_arg(self, a: Any) -> Any:
        return a if isinstance(a, Tensor) else super().create_arg(a)


def trace(
    function: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]], inputs: Mapping[str, Input]
) -> Trace:
    graph = fx.Graph()
    tracer = _Tracer(graph)
    proxies = {name: cast(Tensor, fx.Proxy(graph.placeholder(name), tracer)) for name in inputs}
    with torch.no_grad():
        outputs = function(proxies)
    return Trace(graph, inputs, {name: cast(fx.Proxy, x).node for name, x in outputs.items()})
