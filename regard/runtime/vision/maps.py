"""What a user asks of a picture's attention, and the map that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError, check_index
from regard.manifest import AttentionLayer, Capability
from regard.runtime.devices.runner import Arrays

Method = Literal["rollout", "class", "raw"]
DEFAULT_METHODS: dict[str, Method] = {"vit": "rollout", "swin": "class"}


@dataclass(frozen=True)
class Question:
    """With no `method`, a `label` asks for class, and a `layer` or a `head` for raw."""

    method: Method | None = None
    label: int | str | None = None
    """A class's name or index; by default the predicted one."""
    layer: int | None = None
    """From 0; by default the last."""
    head: int | None = None
    """From 0; by default the mean of all."""

    @property
    def needs(self) -> tuple[Capability, ...]:
        """What a model must be able to do to answer it."""
        if self.method == "class" or self.label is not None:
            return "attention", "classify"
        return ("attention",)

    def settle(
        self, architecture: str, layers: Sequence[AttentionLayer], has_head: bool = True
    ) -> "Question":
        """Return the question with its defaults filled in, if the model can answer it."""
        labelled, layered = self.label is not None, (self.layer, self.head) != (None, None)
        # Rollout from a mean starts flat, and stays a weak guide.
        default = "class" if layers[-1].mean_pooled else DEFAULT_METHODS[architecture]
        if not has_head:
            default = "rollout"
        implied: Method = "class" if labelled else "raw" if layered else default
        if (method := self.method or implied) not in get_args(Method):
            raise InputError("method must be rollout, class or raw.")
        if labelled and method != "class":
            raise InputError(f"label applies to the method class; {method} is the same for all.")
        if method != "raw":
            if layered:
                raise InputError("layer and head apply to the method raw.")
            return replace(self, method=method)
        layer = len(layers) - 1 if self.layer is None else self.layer
        check_index("layer", layer, len(layers))
        check_index("head", self.head, layers[layer].heads)
        return replace(self, method=method, layer=layer)

    def head_weights(self, layers: Sequence[AttentionLayer]) -> NDArray[Any]:
        """How much each layer's heads count: [layers, most heads]."""
        counts = np.array([[layer.heads] for layer in layers], np.float32)
        weights = np.repeat(1 / counts, int(counts.max()), 1)
        if self.head is not None:
            weights[self.layer] = np.arange(weights.shape[1]) == self.head
        return weights


def draw(
    question: Question, index: int | None, outputs: Arrays, layers: Sequence[AttentionLayer]
) -> NDArray[np.float64]:
    """The cells that answer a settled question about the class `index`. They tile the patches."""
    rollout, merged = outputs["rollout"].astype(np.float64), layers[-1].merged
    if question.layer is not None:
        cells, merged = outputs[f"raw_{question.layer}"], layers[question.layer].merged
    elif question.method == "rollout":
        cells = _pool(rollout, merged)
    else:
        logits = outputs["patch_logits"].astype(np.float64)
        cells = logits[..., index]
        if merged == 1 and not layers[-1].mean_pooled:
            # The head reads no single patch, so a patch counts as far as it gets there.
            # Cubed, or rollout's hot spots would outweigh the class.
            cells = _blur((cells - logits.mean(-1)).clip(min=0) ** 3 * rollout)
    if any(side % merged for side in rollout.shape):  # the last cells are narrower than the rest
        cells = cells.repeat(merged, 0).repeat(merged, 1)[: len(rollout), : rollout.shape[1]]
    return cells.astype(np.float64)


def scale_to_unit(cells: NDArray[Any]) -> NDArray[np.float64]:
    """Lowest cell to 0 and highest to 1; a flat map is all zeros."""
    raised = cells.astype(np.float64) - float(cells.min())
    return np.asarray(raised / (raised.max() or 1))


def _blur(cells: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights of 1, 2, 1 each way, so that a region counts for more than a stray cell."""
    padded = np.pad(cells, 1, "edge")
    down = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return np.asarray((down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 16)


def _pool(cells: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """The mean of each square, or of as much of it as there is."""
    margins = [(0, -side % size) for side in cells.shape]
    padded = np.pad(cells, margins, constant_values=np.nan)
    return np.asarray(np.nanmean(padded.reshape(-1, size, padded.shape[1] // size, size), (1, 3)))
