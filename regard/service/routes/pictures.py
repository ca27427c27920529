"""/classify and /embed, their batch forms, and /attention/image."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from regard.errors import InputError
from regard.runtime.vision.explanations import AttentionMap
from regard.runtime.vision.maps import Question
from regard.runtime.vision.predictions import Prediction
from regard.service.core.requests import (
    Classify,
    ClassifyBatch,
    DrawAttention,
    Embed,
    EmbedBatch,
    MapAttention,
)
from regard.service.web.bodies import Pictures
from regard.service.web.dependencies import Infer
from regard.service.web.openapi import INFERENCE_FAILURES, request_body
from regard.service.wire.forms import Body
from regard.service.wire.schemas import (
    Classified,
    ClassifyOptions,
    EmbedAnswer,
    Embedded,
    EncodedPicture,
    EncodedPictures,
    FailedPicture,
    File,
    MapOptions,
    ModelOption,
    PictureForm,
    PicturesForm,
)

router = APIRouter(tags=["pictures"], responses=INFERENCE_FAILURES)

PNG = "image/png"
ONE_PICTURE = request_body(
    {
        "multipart/form-data": PictureForm,
        "application/octet-stream": File,
        "application/json": EncodedPicture,
    }
)
SEVERAL_PICTURES = request_body(
    {"multipart/form-data": PicturesForm, "application/json": EncodedPictures}
)


@router.post("/classify", openapi_extra=ONE_PICTURE)
async def classify(
    query: Annotated[ClassifyOptions, Query()], body: Pictures, infer: Infer
) -> list[Prediction]:
    """Find a picture's likeliest classes, best first."""
    options = body.options(query)
    return await infer(
        Classify(body.only_picture(), options.top_k, options.scores, model=options.model)
    )


@router.post("/classify/batch", openapi_extra=SEVERAL_PICTURES)
async def classify_batch(
    query: Annotated[ClassifyOptions, Query()], body: Pictures, infer: Infer
) -> list[Classified | FailedPicture]:
    """Classify several pictures, and answer in order. A bad one fails alone."""
    options, files = body.options(query), _files(body)
    results = await infer(ClassifyBatch(files, options.top_k, options.scores, model=options.model))
    return [
        FailedPicture(name=upload.name, error=str(result))
        if isinstance(result, InputError)
        else Classified(name=upload.name, predictions=result)
        for upload, result in zip(body.uploads, results, strict=True)
    ]


@router.post("/embed", openapi_extra=ONE_PICTURE)
async def embed(
    query: Annotated[ModelOption, Query()], body: Pictures, infer: Infer
) -> EmbedAnswer:
    """Compute a picture's embedding: the pooled features that the model's head reads."""
    embedding = await infer(Embed(body.only_picture(), model=body.options(query).model))
    return EmbedAnswer(embedding=embedding.tolist())


@router.post("/embed/batch", openapi_extra=SEVERAL_PICTURES)
async def embed_batch(
    query: Annotated[ModelOption, Query()], body: Pictures, infer: Infer
) -> list[Embedded | FailedPicture]:
    """Embed several pictures, and answer in order. A bad one fails alone."""
    results = await infer(EmbedBatch(_files(body), model=body.options(query).model))
    return [
        FailedPicture(name=upload.name, error=str(result))
        if isinstance(result, InputError)
        else Embedded(name=upload.name, embedding=result.tolist())
        for upload, result in zip(body.uploads, results, strict=True)
    ]


@router.post(
    "/attention/image",
    response_model=AttentionMap,
    responses={200: {"content": {PNG: {}}}},
    openapi_extra=ONE_PICTURE,
)
async def attention_image(
    request: Request, query: Annotated[MapOptions, Query()], body: Pictures, infer: Infer
) -> AttentionMap | Response:
    """Show where the model looked, as numbers or drawn over the picture."""
    options, picture = body.options(query), body.only_picture()
    question = Question(options.method, options.label, options.layer, options.head)
    accepted = "png" if PNG in request.headers.get("accept", "") else "json"
    if (options.format or accepted) == "json":
        return await infer(MapAttention(picture, question, model=options.model))
    drawn = await infer(DrawAttention(picture, question, options.size, model=options.model))
    return Response(drawn, media_type=PNG)


def _files(body: Body) -> list[bytes | InputError]:
    if not body.uploads:
        raise InputError("The request holds no picture.")
    return [each.contents for each in body.uploads]
