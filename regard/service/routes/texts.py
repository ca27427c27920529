"""/translate, /attention/text, and the other routes that LibreTranslate's clients call."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Query

from regard.errors import InputError
from regard.runtime.text.detection import Detection
from regard.runtime.text.languages import AUTO
from regard.runtime.translation.alignment import Selection
from regard.runtime.translation.assembly import Translated
from regard.service.core.requests import AlignTranslation, StreamTranslation, Translate
from regard.service.web.bodies import TextForNoModel, Texts
from regard.service.web.dependencies import CurrentContext, CurrentService, Infer
from regard.service.web.events import MEDIA_TYPE, EventStream
from regard.service.web.openapi import INFERENCE_FAILURES, NOT_READY, request_body
from regard.service.wire.schemas import (
    Aligned,
    AttentionOptions,
    DefaultLanguages,
    DetectFields,
    FrontendSettings,
    HubAnswer,
    Language,
    ModelOption,
    NamedLanguage,
    TextFields,
    TextForm,
    TranslateAnswer,
)
from regard.wire_formats import attention_answer, hub_answer, libre_answer

router = APIRouter(tags=["texts"])

TEXTS = request_body(
    {"application/json": TextFields, "application/x-www-form-urlencoded": TextForm}
)


@router.post(
    "/translate",
    response_model=TranslateAnswer | list[HubAnswer],
    response_model_exclude_unset=True,
    responses=INFERENCE_FAILURES | {200: {"content": {MEDIA_TYPE: {}}}},
    openapi_extra=TEXTS,
)
async def translate(
    query: Annotated[ModelOption, Query()], body: Texts, infer: Infer, context: CurrentContext
) -> Any:
    """Translate `q`, a text or a list of texts, from `source` to `target`.

    Any field may be in the query string, and a `text/plain` body is `q` itself. Hugging Face's
    form, with `inputs` and `parameters`, is answered with a list.
    """
    fields = TextFields.model_validate(body.fields)
    asked: dict[str, Any] = {
        "model": body.options(query).model,
        "texts": fields.texts,
        "options": fields.options,
    }
    if fields.stream:
        fields.require_one_text("A stream")
        sentences = await infer(StreamTranslation(**asked))
        return EventStream(_events(sentences, bool(fields.alternatives)), context)
    results = await infer(Translate(**asked))
    if "q" not in body.fields:
        return list(map(hub_answer, results))
    return libre_answer(results, isinstance(fields.q, list), bool(fields.alternatives))


@router.post(
    "/attention/text",
    response_model=Aligned,
    response_model_exclude_unset=True,
    responses=INFERENCE_FAILURES,
    openapi_extra=TEXTS,
)
async def attention_text(
    query: Annotated[AttentionOptions, Query()], body: Texts, infer: Infer
) -> Any:
    """Translate one text, and show the attention between its words."""
    chosen, fields = body.options(query), TextFields.model_validate(body.fields)
    fields.require_one_text("Attention")
    selection = Selection(chosen.kind, chosen.layer, chosen.head)
    result = await infer(
        AlignTranslation(selection, model=fields.model, texts=fields.texts, options=fields.options)
    )
    return attention_answer(result, bool(fields.alternatives))


@router.post(
    "/detect",
    responses=INFERENCE_FAILURES,
    openapi_extra=request_body({"application/json": DetectFields}),
)
async def detect_language(body: TextForNoModel, service: CurrentService) -> list[Detection]:
    """Find the language of `q`. Where the text is too short to tell, a served one is preferred."""
    return [await service.inference.detect(DetectFields.model_validate(body.fields).q)]


@router.get("/languages", responses=NOT_READY)
async def languages(service: CurrentService) -> list[Language]:
    """List every language that a model reads or writes, with those that it translates into."""
    specs = [each.spec for each in service.registry.translators()]
    names = {code: name for spec in specs for code, name in spec.language_names.items()}
    targets: dict[str, set[str]] = {code: set() for code in names}
    for direction in (each for spec in specs for each in spec.directions):
        for code in direction.sources:
            targets[code].update(direction.targets)
    return [Language(code=code, name=names[code], targets=sorted(x)) for code, x in targets.items()]


@router.get("/frontend/settings", responses=NOT_READY)
async def frontend_settings(service: CurrentService) -> FrontendSettings:
    """Tell LibreTranslate's clients the limit on characters, and whether they need a key."""
    if not (translators := service.registry.translators()):
        raise InputError("This server has no translator.")
    spec = translators[0].spec
    target = spec.directions[0].targets[0]
    return FrontendSettings(
        api_keys=service.keys.required,
        key_required=service.keys.required,
        char_limit=service.settings.max_characters,
        language=DefaultLanguages(
            source=NamedLanguage(code=AUTO, name="Auto Detect"),
            target=NamedLanguage(code=target, name=spec.language_names[target]),
        ),
    )


async def _events(
    sentences: AsyncGenerator[Translated], alternatives: bool
) -> AsyncGenerator[dict[str, Any]]:
    async with contextlib.aclosing(sentences):
        async for sentence in sentences:
            yield libre_answer([sentence], alternatives=alternatives)
