"""/classify, /classify/batch and /attention/image."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from regard.errors import InputError
from regard.runtime.vision.classifier import METHODS, AttentionMap, Prediction
from regard.service.bodies import Body, read_pictures
from regard.service.context import answer, context_of
from regard.service.schemas import Classified, PictureFields, Unclassified, body_examples

router = APIRouter(tags=["pictures"])

_QUERY = {
    "parameters": [
        {"name": "model", "in": "query", "schema": {"type": "string"}, "example": "vit"},
        {"name": "top_k", "in": "query", "schema": {"type": "integer", "minimum": 1, "default": 5}},
    ]
}
_ONE_PICTURE = _QUERY | body_examples(
    {
        "application/octet-stream": "<the file's bytes>",
        "multipart/form-data": {"file": "<the file>"},
        "application/json": {"inputs": "<base64>", "parameters": {"top_k": 3}},
    }
)
_SEVERAL_PICTURES = _QUERY | body_examples(
    {
        "multipart/form-data": {"file": ["<a file>", "<another>"]},
        "application/json": {"inputs": ["<base64>", "<base64>"]},
    }
)


@router.post("/classify", response_model=list[Prediction], openapi_extra=_ONE_PICTURE)
async def classify(request: Request) -> Response:
    """A picture's likeliest classes, best first."""
    body = await read_pictures(request)
    fields = PictureFields.model_validate(body.fields)
    classifier = context_of(request).registry.classifier(fields.model)
    return answer(await classifier.classify_async(_only_picture(body), fields.top_k), classifier)


@router.post(
    "/classify/batch",
    response_model=list[Classified | Unclassified],
    openapi_extra=_SEVERAL_PICTURES,
)
async def classify_batch(request: Request) -> Response:
    """Several pictures, answered in order. A bad one fails alone."""
    body = await read_pictures(request)
    fields = PictureFields.model_validate(body.fields)
    classifier = context_of(request).registry.classifier(fields.model)
    if not body.uploads:
        raise InputError("The request holds no picture.")
    files = [each.contents for each in body.uploads]
    answers = await classifier.classify_batch_async(files, fields.top_k)
    results: list[Classified | Unclassified] = []
    for upload, result in zip(body.uploads, answers, strict=True):
        if isinstance(result, InputError):
            results.append(Unclassified(name=upload.name, error=str(result)))
        else:
            results.append(Classified(name=upload.name, predictions=result))
    return answer(results, classifier)


@router.post("/attention/image", response_model=AttentionMap, openapi_extra=_ONE_PICTURE)
async def attention_image(
    request: Request,
    method: Annotated[str | None, Query(description="rollout for ViT, class for Swin")] = None,
    label: Annotated[str | None, Query(description="For class: a name or an index")] = None,
    format: Literal["json"] = "json",
) -> Response:
    """A map of where the model looked."""
    body = await read_pictures(request)
    classifier = context_of(request).registry.classifier(
        PictureFields.model_validate(body.fields).model
    )
    if method and method != (offered := METHODS[classifier.manifest.architecture]):
        raise InputError(f"The method of {classifier.name} is {offered}.")
    return answer(await classifier.attention_async(_only_picture(body), label or None), classifier)


def _only_picture(body: Body) -> bytes:
    if not body.uploads:
        raise InputError("The request holds no picture; with curl, send -F file=@picture.jpg.")
    if len(body.uploads) > 1:
        raise InputError("This route takes one picture; /classify/batch takes several.")
    if isinstance(contents := body.uploads[0].contents, InputError):
        raise contents
    return contents
