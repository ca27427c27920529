"""/classify, /classify/batch and /attention/image."""

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter

from regard.errors import InputError
from regard.runtime.vision.classifier import AttentionMap, Classifier, Prediction
from regard.runtime.vision.maps import Question
from regard.service.context import PlainRoute, admitted, answer, context_of
from regard.service.wire.bodies import read_pictures
from regard.service.wire.documenting import body_examples, query_parameters
from regard.service.wire.forms import Body
from regard.service.wire.schemas import (
    Classified,
    MapFields,
    PictureFields,
    Unclassified,
)

router = APIRouter(tags=["pictures"], route_class=PlainRoute)

PNG = "image/png"
_PREDICTIONS = TypeAdapter(list[Prediction])  # several times quicker than finding out their type
_QUERY = query_parameters(PictureFields)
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
    classifier = _classifier(request, fields.model)
    predictions = await classifier.classify_async(_only_picture(body), fields.top_k)
    return Response(_PREDICTIONS.dump_json(predictions), media_type="application/json")


@router.post(
    "/classify/batch",
    response_model=list[Classified | Unclassified],
    openapi_extra=_SEVERAL_PICTURES,
)
async def classify_batch(request: Request) -> Response:
    """Several pictures, answered in order. A bad one fails alone."""
    body = await read_pictures(request)
    fields = PictureFields.model_validate(body.fields)
    classifier = _classifier(request, fields.model)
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
    return answer(results)


@router.post(
    "/attention/image",
    response_model=AttentionMap,
    responses={200: {"content": {PNG: {}}}},
    openapi_extra=_ONE_PICTURE | query_parameters(MapFields),
)
async def attention_image(request: Request) -> Response:
    """A map of where the model looked, as numbers or drawn over the picture."""
    body = await read_pictures(request)
    fields = MapFields.model_validate(body.fields)
    classifier, picture = _classifier(request, fields.model), _only_picture(body)
    question = Question(fields.method, fields.label, fields.layer, fields.head)
    found = await classifier.attention_async(picture, question)
    if fields.format == "json" or not (fields.format or PNG in request.headers.get("accept", "")):
        return answer(found)
    drawn = await classifier.overlay_async(picture, found, fields.size)
    return Response(drawn, media_type=PNG)


def _classifier(request: Request, name: str | None) -> Classifier:
    return admitted(request, context_of(request).registry.classifier(name))


def _only_picture(body: Body) -> bytes:
    if not body.uploads:
        raise InputError("The request holds no picture; with curl, send -F file=@picture.jpg.")
    if len(body.uploads) > 1:
        raise InputError("This route takes one picture; /classify/batch takes several.")
    if isinstance(contents := body.uploads[0].contents, InputError):
        raise contents
    return contents
