"""Half precision, with the fusions that pay on a GPU.

There a broadcast `Add` takes longer than the matrix product before it, so biases move into
the operator that follows.
"""

from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from regard.export.graphs.builder import Value
from regard.export.graphs.lowering import Lowering
from regard.models.ops import MASKED

# CUDA's fused attention takes a bias only when the number of keys is a multiple of this.
KEY_MULTIPLE = 8


def _split_bias(x: Value) -> tuple[Value, Value | None]:
    """A linear layer's product and its bias, or else the value itself and None."""
    match x.made_by("Add"):
        case [Value() as product, Value() as bias] if product.made_by("MatMul") and bias.constant:
            return product, bias
    return x, None


class Fp16Lowering(Lowering):
    float_type = cache_type = np.float16

    def gelu(self, x: Value, approximate: str = "none") -> Value:
        product, bias = _split_bias(x)
        if bias is None or approximate != "none":
            return super().gelu(x, approximate)
        return self.op("com.microsoft.BiasGelu", product, bias)

    def layer_norm(self, x: Value, _: Any, weight: Tensor, bias: Tensor, eps: float) -> Value:
        fused = self._add_and_normalize("SkipLayerNormalization", x, [weight, bias], eps)
        return fused or super().layer_norm(x, _, weight, bias, eps)

    def rms_norm(self, x: Value, _: Any, weight: Tensor, eps: float) -> Value:
        fused = self._add_and_normalize("SkipSimplifiedLayerNormalization", x, [weight], eps)
        return fused or super().rms_norm(x, _, weight, eps)

    def _add_and_normalize(
        self, operator: str, x: Value, parameters: list[Tensor], epsilon: float
    ) -> Value | None:
        """One node for a residual sum, its branch's bias and the norm, if `x` is such a sum."""
        match x.made_by("Add"):
            case [Value() as residual, Value() as branch] if branch.constant is None:
                product, bias = _split_bias(branch)
                inputs = product, residual, *map(self._value, parameters), bias
                normalized, self._replaced[x] = self.node(
                    f"com.microsoft.{operator}", *inputs, outputs=(0, 3), epsilon=epsilon
                )
                return normalized
        return None

    def attend(
        self,
        query: Value,
        key: Value,
        value: Value,
        heads: int,
        scale: float,
        bias: Value | Tensor | None,
        lengths: Value | None,
    ) -> Value:
        if isinstance(bias, Tensor) and (missing := -bias.shape[-1] % KEY_MULTIPLE):
            key, value = (self.pad(x, (0, 0, 0, missing)) for x in (key, value))
            bias = F.pad(bias, (0, missing), value=MASKED)
        return super().attend(query, key, value, heads, scale, bias, lengths)
