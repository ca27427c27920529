"""What an export needs to know of a model, whatever its task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Trace
from regard.export.sensitivity import Forward
from regard.manifest import Classification, Translation
from regard.runtime.devices.runner import Arrays

Item = TypeVar("Item")

BATCH_SIZES = (1, 2, 4)


@dataclass(frozen=True)
class Recipe:
    architecture: str
    config: dict[str, Any]
    spec: Classification | Translation
    traces: Mapping[str, Trace]
    hints: Hints
    files: Mapping[str, bytes]
    oracle: str
    """What gave the expected logits."""
    cases: Sequence[Arrays]
    """Batches of inputs as regard prepares them, each with the expected `logits`.

    A classifier's also have the `scores` that its user must get.
    """
    golden: Arrays
    """Such a case of built-in inputs, never of the user's samples."""
    reduced_limit: float
    """The distance from PyTorch up to which fp16 and int8 keep this task's fidelity."""
    least_spread: float = 0
    """What errors are measured against, where the probes' logits spread less."""
    forward: Forward | None = None
    """Runs the traced model in PyTorch. Without it, int8 that fails its check is just dropped."""


def in_batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Batches of several sizes in turn."""
    turn = 0
    while items:
        size = BATCH_SIZES[turn % len(BATCH_SIZES)]
        yield items[:size]
        items, turn = items[size:], turn + 1
