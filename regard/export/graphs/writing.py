"""Writes a model's graphs at one precision."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from regard.export.graphs.builder import Weights
from regard.export.graphs.fp16 import Fp16Lowering
from regard.export.graphs.int8 import Int8Lowering
from regard.export.graphs.lowering import Hints, Lowering
from regard.export.graphs.tracing import Trace
from regard.manifest import WEIGHTS_FILE, Precision

LOWERINGS: dict[Precision, type[Lowering]] = {
    "fp32": Lowering,
    "fp16": Fp16Lowering,
    "int8": Int8Lowering,
}


def write_graphs(
    traces: Mapping[str, Trace], hints: Hints, lowering: type[Lowering], folder: Path
) -> None:
    """One `<name>.onnx` per trace, beside the one weights file that they share."""
    folder.mkdir()
    with (folder / WEIGHTS_FILE).open("wb") as file:
        weights = Weights(file)
        for name, trace in traces.items():
            onnx.save_model(lowering(weights, hints).lower(trace), folder / f"{name}.onnx")
