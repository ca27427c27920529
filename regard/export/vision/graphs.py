"""The two graphs of a classifier, as functions of their named inputs."""

from collections.abc import Mapping

from torch import Tensor

from regard.export.graphs.tracing import Input, Trace, trace
from regard.models.swin import Swin, stage_grid
from regard.models.vit import ViT


def classifier_traces(model: ViT | Swin) -> dict[str, Trace]:
    patches = model.config.patches

    def explain(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        maps: list[Tensor] = []
        logits = model.patch_logits(inputs["pixels"], maps)
        outputs = {f"attention_{layer}": weights for layer, weights in enumerate(maps)}
        if isinstance(model, ViT):
            grid = patches.grid
            outputs |= {f"mean_{name}": weights.mean(1) for name, weights in outputs.items()}
        else:
            grid = stage_grid(patches, len(model.stages) - 1)
        return {"patch_logits": logits.reshape(-1, *grid, model.config.classes), **outputs}

    inputs = {"pixels": Input("uint8", ("batch", patches.height, patches.width, 3))}
    return {
        "classify": trace(lambda inputs: {"logits": model(inputs["pixels"])}, inputs),
        "explain": trace(explain, inputs),
    }
