"""The Open Inference Protocol (KServe's v2), as Triton's and KServe's clients speak it."""

from collections.abc import Callable, Collection, Sequence
from importlib import metadata
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response

from regard.errors import InputError
from regard.runtime.model import Model
from regard.runtime.vision.classifier import Embedding
from regard.runtime.vision.predictions import Prediction, Ranking
from regard.service.core.requests import AnalyzeBatch, Answer, ClassifyBatch, EmbedBatch, Translate
from regard.service.routes.operations import healthz, readyz
from regard.service.web.bodies import Tensors
from regard.service.web.dependencies import BoundInfer, CurrentContext, CurrentService, Infer
from regard.service.web.openapi import INFERENCE_FAILURES, NOT_READY, UNKNOWN_MODEL, request_body
from regard.service.wire.forms import from_base64
from regard.service.wire.metadata import (
    IndexEntry,
    ModelConfig,
    ModelMetadata,
    ModelReadiness,
    ServerMetadata,
)
from regard.service.wire.schemas import ClassifyOptions, TextFields
from regard.service.wire.tensors import (
    JSON_LENGTH_HEADER,
    InferRequest,
    InferResponse,
    Tensor,
    TensorBody,
    encode_outputs,
)
from regard.text_files import decode_text
from regard.wire_formats import libre_answer

BINARY = "application/octet-stream"

router = APIRouter(prefix="/v2", tags=["inference protocol"], responses=NOT_READY)


async def _named_model(request: Request, name: str, service: CurrentService) -> Model:
    return service.registry.named(name, request.path_params.get("version")).model


async def _declare_version(version: str) -> None:
    """Put the version among a route's parameters in the OpenAPI document."""


NamedModel = Annotated[Model, Depends(_named_model)]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


def _model_route(path: str, method: str = "GET", **options: Any) -> Callable[[Endpoint], Endpoint]:
    """Add a route under a model's name, and again under its name and version."""
    options = {"methods": [method], "responses": UNKNOWN_MODEL} | options

    def add(endpoint: Endpoint) -> Endpoint:
        router.add_api_route("/models/{name}" + path, endpoint, **options)
        router.add_api_route(
            "/models/{name}/versions/{version}" + path,
            endpoint,
            name=f"{endpoint.__name__}_of_version",
            dependencies=[Depends(_declare_version)],
            **options,
        )
        return endpoint

    return add


@router.get("")
async def server_metadata() -> ServerMetadata:
    """Name the server, its version and its extensions of the protocol."""
    extensions = ["binary_tensor_data", "model_configuration"]
    return ServerMetadata(name="regard", version=metadata.version("regard"), extensions=extensions)


@router.get("/health/live", dependencies=[Depends(healthz)])
async def server_live() -> dict[str, bool]:
    """Answer as `/healthz` does."""
    return {"live": True}


@router.get("/health/ready", dependencies=[Depends(readyz)])
async def server_ready() -> dict[str, bool]:
    """Answer as `/readyz` does."""
    return {"ready": True}


@router.post("/repository/index")
async def repository_index(service: CurrentService) -> list[IndexEntry]:
    """List the models that are served."""
    models = [each.model for each in service.registry.active()]
    return [IndexEntry(name=each.name, version=each.version, state="READY") for each in models]


@_model_route("")
async def model_metadata(model: NamedModel) -> ModelMetadata:
    """Describe a model's version and tensors."""
    return ModelMetadata.of(model)


@_model_route("/config")
async def model_config(model: NamedModel) -> ModelConfig:
    """Describe a model's tensors as Triton's model configuration does."""
    return ModelConfig.of(model)


@_model_route("/ready")
async def model_ready(model: NamedModel, service: CurrentService) -> ModelReadiness:
    """Answer 200 while the model takes requests."""
    await readyz(service)
    return ModelReadiness(name=model.name, ready=True)


@_model_route(
    "/infer",
    "POST",
    response_model=InferResponse,
    response_model_exclude_none=True,
    responses=INFERENCE_FAILURES | {200: {"content": {BINARY: {}}}},
    openapi_extra=request_body({"application/json": InferRequest}),
)
async def model_infer(
    body: Tensors, model: NamedModel, infer: Infer, context: CurrentContext
) -> InferResponse | Response:
    """Classify or embed `image`, or translate `text`. Options such as `top_k` are `parameters`."""
    wanted = body.request.wanted(model.manifest.spec)
    if body.task == "translation":
        tensors, warnings = await _translate(body, infer)
    else:
        tensors, warnings = await _read_pictures(body, wanted, infer), []
    outputs, binary_data = encode_outputs(tensors, wanted)
    answer = InferResponse(
        model_name=context.model_name,
        model_version=context.model_version,
        id=body.request.id,
        parameters={"warnings": "\n".join(warnings)} if warnings else None,
        outputs=outputs,
    )
    if not binary_data:
        return answer
    head = answer.model_dump_json(exclude_none=True).encode()
    return Response(
        b"".join([head, *binary_data]), 200, {JSON_LENGTH_HEADER: str(len(head))}, BINARY
    )


async def _read_pictures(
    body: TensorBody, wanted: Collection[str], infer: BoundInfer
) -> dict[str, Tensor]:
    """Classify the pictures, embed them or do both, as the wanted outputs call for."""
    options = ClassifyOptions.model_validate(body.request.parameters)
    files = [from_base64(each) if isinstance(each, str) else each for each in body.elements]
    model, version = body.model, body.version
    top_k, function = options.top_k, options.scores
    if "embedding" not in wanted:
        classes = await infer(ClassifyBatch(files, top_k, function, model=model, version=version))
        return _class_tensors(_all_answered(classes))
    if len(wanted) == 1:
        embeddings = await infer(EmbedBatch(files, model=model, version=version))
        return _embedding_tensors(_all_answered(embeddings))
    request = AnalyzeBatch(files, Ranking(top_k, function), model=model, version=version)
    analyses = _all_answered(await infer(request))
    tensors = _class_tensors([each.predictions for each in analyses])
    return tensors | _embedding_tensors([each.embedding for each in analyses])


def _all_answered(results: Sequence[Answer | InputError]) -> list[Answer]:
    """Raise the first picture's error, since a tensor has no place for one."""
    answers = []
    for n, result in enumerate(results):
        if isinstance(result, InputError):
            raise type(result)(f"image[{n}]: {result}")
        answers.append(result)
    return answers


def _class_tensors(rows: Sequence[list[Prediction]]) -> dict[str, Tensor]:
    shape, best = [len(rows), len(rows[0])], [each for row in rows for each in row]
    labels = Tensor("BYTES", shape, [each.label for each in best])
    return {"label": labels, "score": Tensor("FP32", shape, [each.score for each in best])}


def _embedding_tensors(rows: Sequence[Embedding]) -> dict[str, Tensor]:
    values = [value for row in rows for value in row.tolist()]
    return {"embedding": Tensor("FP32", [len(rows), len(rows[0])], values)}


async def _translate(body: TensorBody, infer: BoundInfer) -> tuple[dict[str, Tensor], list[str]]:
    texts = [each if isinstance(each, str) else decode_text(each) for each in body.elements]
    options = TextFields.model_validate(body.request.parameters | {"q": ""}).options
    request = Translate(model=body.model, version=body.version, texts=texts, options=options)
    found = libre_answer(await infer(request), listed=True)
    translations = Tensor("BYTES", [len(texts)], found["translatedText"])
    return {"translation": translations}, found.get("warnings", [])
