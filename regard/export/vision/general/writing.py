"""Writes a wrapped module's graph with torch.onnx, and checks it against that module."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from regard.errors import ExportError, first_line
from regard.export.check import check
from regard.export.graphs.builder import Weights
from regard.export.vision.general.recipe import GeneralRecipe
from regard.manifest import WEIGHTS_FILE, Check

logger = logging.getLogger(__name__)

# The newest that torch.onnx's tracing exporter writes. Its other exporter needs onnxscript.
OPSET = 20
_ADVICE = (
    "Its forward must treat each picture of a batch by itself, for any batch size, with no "
    "randomness and no Python branch on a tensor's values."
)


def write_and_check_general(recipe: GeneralRecipe, folder: Path) -> Check:
    """Write the fp32 graph, which must pass its check."""
    logger.info("Writing and checking fp32, through torch.onnx")
    _save(_trace(recipe, folder), folder / "fp32")
    try:
        result = check(recipe, folder, "fp32")
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ExportError(
            f"The model's graph does not run: {first_line(error).rstrip('.')}. {_ADVICE}"
        ) from error
    if not result.passed:
        raise ExportError(
            f"The fp32 graph disagrees with {recipe.oracle}: {result.describe()}. {_ADVICE}"
        )
    return result


def _trace(recipe: GeneralRecipe, scratch: Path) -> onnx.ModelProto:
    outputs = [name for name in ("logits", "embedding") if name in recipe.golden]
    # Past 2 GB, torch.onnx writes each weight to a file of its own beside the graph.
    with tempfile.TemporaryDirectory(dir=scratch) as temporary, _traceable():
        path = Path(temporary) / "model.onnx"
        try:
            torch.onnx.export(
                recipe.wrapped.eval(),
                (torch.from_numpy(recipe.golden["pixels"]),),
                str(path),
                input_names=["pixels"],
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in ("pixels", *outputs)},
                opset_version=OPSET,
                dynamo=False,
            )
        except Exception as error:  # torch.onnx's, or the model's own
            raise ExportError(f"torch.onnx cannot export the model: {first_line(error)}") from error
        return onnx.load(path)


@contextlib.contextmanager
def _traceable() -> Iterator[None]:
    """Turn off PyTorch's fused attention, which ONNX lacks, and warnings that the check answers."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _save(model: onnx.ModelProto, folder: Path) -> None:
    """Save the graph with its weights in one external file, as all of regard's graphs are."""
    folder.mkdir()
    with (folder / WEIGHTS_FILE).open("wb") as file:
        weights = Weights(file)
        for tensor in model.graph.initializer:
            name, array = tensor.name, numpy_helper.to_array(tensor)
            [stored] = weights.store(name, [array].copy)
            assert stored.constant
            tensor.CopyFrom(stored.constant)
            tensor.name = name
    onnx.save_model(model, folder / "classify.onnx")
