"""The recipe for a picture classifier."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image
from torch import Tensor

from regard.errors import ExportError
from regard.export import probes
from regard.export.checkpoint import Checkpoint
from regard.export.families import VISION_FAMILIES
from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Input, Trace, trace
from regard.export.recipe import Recipe, in_batches
from regard.export.rewrites import fold_attention_biases
from regard.manifest import Classification, Preprocessing
from regard.models.layers import Patches
from regard.models.swin import Swin, stage_grid
from regard.models.vit import ViT
from regard.runtime.runner import Arrays
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

REDUCED_LIMIT = 0.07


def vision_recipe(checkpoint: Checkpoint, samples: Path | None) -> Recipe:
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
    processor = _load_processor(checkpoint)
    preprocessing = _read_preprocessing(processor)
    family = VISION_FAMILIES[config.model_type]
    model = family.load(config, _patches(config, preprocessing), checkpoint.weights())
    fold_attention_biases(model)
    oracle = transformers.AutoModelForImageClassification.from_pretrained(
        checkpoint.folder, dtype="float32"
    ).requires_grad_(False)

    def case(files: Sequence[bytes]) -> Arrays:
        images = [Image.open(io.BytesIO(file)).convert("RGB") for file in files]
        pixels = [prepare(file, preprocessing, ModelSettings()).pixels for file in files]
        logits = oracle(**processor(images, return_tensors="pt")).logits
        return {"pixels": np.stack(pixels), "logits": logits.numpy()}

    built_in = probes.built_in_pictures()
    pictures = probes.sample_pictures(samples, preprocessing) if samples else built_in
    # The same rule as transformers' pipeline.
    independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return Recipe(
        architecture=config.model_type,
        config=asdict(model.config),
        spec=Classification(
            labels=[str(config.id2label[index]) for index in range(config.num_labels)],
            scores="sigmoid" if independent else "softmax",
            preprocessing=preprocessing,
        ),
        traces=_traces(model),
        hints=Hints(
            frozenset({model.embedding.projection.weight, model.head.weight}),
            one_input_per_run=True,
        ),
        files={},
        make_engine=partial(PictureEngine, preprocessing=preprocessing),
        cases=[case(batch) for batch in in_batches(pictures)],
        golden=case(built_in[:2]),
        reduced_limit=REDUCED_LIMIT,
    )


def _load_processor(checkpoint: Checkpoint) -> Any:
    if not (checkpoint.folder / "preprocessor_config.json").is_file():
        raise ExportError(
            f"{checkpoint.source} has no preprocessor_config.json; "
            "save the image processor beside the model."
        )
    return transformers.AutoImageProcessor.from_pretrained(checkpoint.folder, backend="pil")


def _read_preprocessing(processor: Any) -> Preprocessing:
    size = dict(processor.size)
    if not processor.do_resize or processor.do_center_crop or size.keys() != {"height", "width"}:
        raise ExportError("Only preprocessing that resizes to a height and a width is supported.")
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    return Preprocessing.model_validate(
        {
            **size,
            "resample": Image.Resampling(processor.resample).name.lower(),
            "rescale": processor.rescale_factor if processor.do_rescale else 1,
            "mean": np.broadcast_to(mean, 3).tolist(),
            "std": np.broadcast_to(std, 3).tolist(),
        }
    )


def _patches(config: Any, preprocessing: Preprocessing) -> Patches:
    height, width, size = preprocessing.height, preprocessing.width, config.patch_size
    if config.num_channels != 3:
        raise ExportError(f"The model takes {config.num_channels} channels; only 3 are supported.")
    if not isinstance(size, int) or height % size or width % size:
        raise ExportError(f"Square patches of size {size} do not tile {width}x{height} pixels.")
    mean, std = np.array(preprocessing.mean), np.array(preprocessing.std)
    scale, shift = (preprocessing.rescale / std).tolist(), (-mean / std).tolist()
    return Patches(height, width, size, tuple(scale), tuple(shift))


def _traces(model: ViT | Swin) -> dict[str, Trace]:
    def explain(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        maps: list[Tensor] = []
        logits = model.head(model.tokens(inputs["pixels"], maps))
        outputs = {f"attention_{layer}": weights for layer, weights in enumerate(maps)}
        if isinstance(model, ViT):
            rows, columns = model.config.patches.grid
            logits = logits.narrow(1, 1, rows * columns)
            outputs |= {f"mean_{name}": weights.mean(1) for name, weights in outputs.items()}
        else:
            rows, columns = stage_grid(model.config, len(model.stages) - 1)
        return {"patch_logits": logits.reshape(-1, rows, columns, model.config.classes), **outputs}

    patches = model.config.patches
    inputs = {"pixels": Input("uint8", ("batch", patches.height, patches.width, 3))}
    return {
        "classify": trace(lambda inputs: {"logits": model(inputs["pixels"])}, inputs),
        "explain": trace(explain, inputs),
    }
