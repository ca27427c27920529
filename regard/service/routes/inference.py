"""The Open Inference Protocol (KServe's v2), as Triton's and KServe's clients speak it."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from regard.errors import InputError, UnknownModelError
from regard.manifest import Task
from regard.runtime.model import Model
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.service.context import PlainRoute, admitted, answer, context_of, visit_of
from regard.service.routes.operations import healthz, readyz
from regard.service.wire.bodies import check_texts, read_tensors
from regard.service.wire.documenting import body_examples, path_parameters
from regard.service.wire.forms import MAX_TEXTS, from_base64
from regard.service.wire.schemas import PictureFields, TextFields
from regard.service.wire.tensors import Inference, Inferred, Tensor, TensorCard, answer_tensors
from regard.text_files import decode_text
from regard.wire_formats import libre_answer

router = APIRouter(prefix="/v2", tags=["inference protocol"], route_class=PlainRoute)

INPUTS: dict[Task, TensorCard] = {
    "classification": TensorCard(name="image", datatype="BYTES", shape=[-1]),
    "translation": TensorCard(name="text", datatype="BYTES", shape=[-1]),
}
OUTPUTS: dict[Task, list[TensorCard]] = {
    "classification": [
        TensorCard(name="label", datatype="BYTES", shape=[-1, -1]),
        TensorCard(name="score", datatype="FP32", shape=[-1, -1]),
    ],
    "translation": [TensorCard(name="translation", datatype="BYTES", shape=[-1])],
}
_EXAMPLE = {
    "inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["Good morning."]}],
    "parameters": {"source": "en", "target": "de"},
}


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorCard]
    outputs: list[TensorCard]


@router.get("", response_model=ServerMetadata)
async def server_metadata(request: Request) -> Response:
    """The server's name, version and extensions."""
    extensions = ["binary_tensor_data"]
    return answer(ServerMetadata(name="regard", version=version("regard"), extensions=extensions))


@router.get("/health/live", response_model=dict[str, bool])
async def live(request: Request) -> Response:
    """As `/healthz`."""
    await healthz(request)
    return answer({"live": True})


@router.get("/health/ready", response_model=dict[str, bool])
async def ready(request: Request) -> Response:
    """As `/readyz`."""
    await readyz(request)
    return answer({"ready": True})


async def model_metadata(request: Request) -> Response:
    """A model's version and tensors."""
    model = _named(request)
    task = model.manifest.spec.task
    return answer(
        ModelMetadata(
            name=model.name,
            versions=[model.version],
            platform="onnxruntime_onnx",
            inputs=[INPUTS[task]],
            outputs=OUTPUTS[task],
        )
    )


async def model_ready(request: Request) -> Response:
    """200 while the model takes requests."""
    await readyz(request)
    return answer({"name": _named(request).name, "ready": True})


async def infer(request: Request) -> Response:
    """Classify `image` or translate `text`. `top_k`, `source` and `target` are `parameters`."""
    model = _named(request)
    task, limits = model.manifest.spec.task, context_of(request).settings
    limit = limits.max_pictures if task == "classification" else MAX_TEXTS
    inference, elements = await read_tensors(request, model, INPUTS[task].name, limit)
    wanted = inference.wanted([each.name for each in OUTPUTS[task]])
    about: dict[str, Any] = {"model_name": model.name, "model_version": model.version}
    if isinstance(model, Classifier):
        tensors = await _classify(request, model, elements, inference.parameters)
    else:
        assert isinstance(model, Translator)
        tensors, warnings = await _translate(request, model, elements, inference.parameters)
        about["parameters"] = {"warnings": "\n".join(warnings)} if warnings else None
    return answer_tensors(about | {"id": inference.id}, tensors, wanted)


for _path, _names in {"": ["name"], "/versions/{version}": ["name", "version"]}.items():
    _model, _where = "/models/{name}" + _path, path_parameters(_names)
    _posted = _where | body_examples({"application/json": _EXAMPLE}, Inference)
    router.get(_model, response_model=ModelMetadata, openapi_extra=_where)(model_metadata)
    router.get(f"{_model}/ready", response_model=dict[str, Any], openapi_extra=_where)(model_ready)
    router.post(f"{_model}/infer", response_model=Inferred, openapi_extra=_posted)(infer)


def _named(request: Request) -> Model:
    model = context_of(request).registry.named(request.path_params["name"])
    if request.path_params.get("version", model.version) != model.version:
        raise UnknownModelError(f"The version of {model.name} is {model.version}.")
    return model


async def _classify(
    request: Request, model: Classifier, files: Sequence[str | bytes], parameters: dict[str, Any]
) -> dict[str, Tensor]:
    top_k = PictureFields.model_validate(parameters).top_k
    pictures = [from_base64(each) if isinstance(each, str) else each for each in files]
    best = []
    for n, found in enumerate(await admitted(request, model).classify_batch_async(pictures, top_k)):
        if isinstance(found, InputError):  # a tensor has no place for an error
            raise type(found)(f"image[{n}]: {found}")
        best += found
    shape = [len(files), len(best) // len(files)]
    return {
        "label": Tensor("BYTES", shape, [each.label for each in best]),
        "score": Tensor("FP32", shape, [each.score for each in best]),
    }


async def _translate(
    request: Request, model: Translator, texts: Sequence[str | bytes], parameters: dict[str, Any]
) -> tuple[dict[str, Tensor], list[str]]:
    decoded = [each if isinstance(each, str) else decode_text(each) for each in texts]
    check_texts(request, decoded)
    options = TextFields.model_validate(parameters | {"q": ""}).options
    results = await admitted(request, model, decoded).translate_async(decoded, options)
    found = libre_answer(results, listed=True)
    visit_of(request).warnings = len(warnings := found.get("warnings", []))
    return {"translation": Tensor("BYTES", [len(results)], found["translatedText"])}, warnings
