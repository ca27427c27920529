"""PyTorch's modules, with the return type that `nn.Module.__call__` leaves as Any."""

from collections.abc import Callable

from torch import Tensor, nn


class Module(nn.Module):
    __call__: Callable[..., Tensor]


class Identity(Module, nn.Identity): ...


class Linear(Module, nn.Linear): ...


class LayerNorm(Module, nn.LayerNorm): ...


class RMSNorm(Module, nn.RMSNorm): ...
