"""/translate, /attention/text, /detect and /languages."""

import contextlib
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from regard.runtime.scheduling.cancellation import in_thread
from regard.runtime.text.detection import Detection, detect
from regard.runtime.text.document import Document, Format
from regard.runtime.text.languages import is_auto
from regard.runtime.translation.alignment import Selection
from regard.runtime.translation.translator import Translator
from regard.service.context import PlainRoute, admitted, answer, context_of, visit_of
from regard.service.traffic.visit import Visit
from regard.service.wire.bodies import check_texts, read_texts
from regard.service.wire.documenting import body_examples, query_parameters
from regard.service.wire.events import MEDIA_TYPE, answer_events
from regard.service.wire.schemas import (
    Aligned,
    AttentionFields,
    DetectFields,
    Language,
    TextFields,
    TranslateAnswer,
)
from regard.wire_formats import attention_answer, hub_answer, libre_answer

router = APIRouter(tags=["texts"], route_class=PlainRoute)

# Far more than the detector's sample, so that enough is left beside addresses and code.
DETECTED_CHARACTERS = 50_000

_EXAMPLE = {"q": "Good morning.", "source": "en", "target": "de"}
_TEXT = body_examples(
    {
        "application/json": _EXAMPLE,
        "application/x-www-form-urlencoded": _EXAMPLE,
        "text/plain": _EXAMPLE["q"],
    },
    TextFields,
)


@router.post(
    "/translate",
    response_model=TranslateAnswer,
    responses={200: {"content": {MEDIA_TYPE: {}}}},
    openapi_extra=_TEXT,
)
async def translate(request: Request) -> Response:
    """Translate `q`, a text or a list of texts, from `source` to `target`.

    Other fields are `format` (text, html or raw), `alternatives`, `beam_size`, `glossary`,
    `stream` and `model`. Any of them may be in the query string.
    """
    body = await read_texts(request)
    fields, translator = await _understand(request, body.fields)
    visit = visit_of(request)
    if fields.stream:
        return await answer_events(_events(translator, fields, visit), visit)
    results = await translator.translate_async(fields.texts, fields.options)
    visit.warnings = sum(len(each.warnings) for each in results)
    if "q" not in body.fields:  # Hugging Face's form
        return answer(list(map(hub_answer, results)))
    return answer(libre_answer(results, isinstance(fields.q, list), bool(fields.alternatives)))


@router.post(
    "/attention/text",
    response_model=Aligned,
    openapi_extra=_TEXT | query_parameters(AttentionFields),
)
async def attention_text(request: Request) -> Response:
    """Translate one text, and show the attention between its words."""
    body = await read_texts(request)
    selection = Selection(**dict(AttentionFields.model_validate(body.fields)))
    fields, translator = await _understand(request, body.fields)
    text = fields.only_text("Attention")
    result = await translator.attention_async(text, fields.options, selection)
    visit_of(request).warnings = len(result.warnings)
    return answer(attention_answer(result, bool(fields.alternatives)))


@router.post(
    "/detect",
    response_model=list[Detection],
    openapi_extra=body_examples(
        {"application/json": {"q": "Guten Morgen, wie geht es dir?"}}, DetectFields
    ),
)
async def detect_language(request: Request) -> Response:
    """The language of `q`. Where the text is too short to tell, a served one is preferred."""
    text = DetectFields.model_validate((await read_texts(request, None)).fields).q
    check_texts(request, [text])
    served = context_of(request).registry.source_languages()
    return answer([detect(await _wording(text[:DETECTED_CHARACTERS], "text"), served)])


@router.get("/languages", response_model=list[Language])
async def languages(request: Request) -> Response:
    """Every language that a model reads or writes, with those that it translates into."""
    specs = [each.spec for each in context_of(request).registry.translators()]
    names = {code: name for spec in specs for code, name in spec.language_names.items()}
    targets: dict[str, set[str]] = {code: set() for code in names}
    for direction in (each for spec in specs for each in spec.directions):
        for code in direction.sources:
            targets[code].update(direction.targets)
    return answer(
        [Language(code=code, name=names[code], targets=sorted(to)) for code, to in targets.items()]
    )


async def _understand(request: Request, given: dict[str, object]) -> tuple[TextFields, Translator]:
    registry, fields = context_of(request).registry, TextFields.model_validate(given)
    check_texts(request, fields.texts)
    able = registry.able_translators(fields.model, fields.source, fields.target)
    if is_auto(fields.source) and len(able) > 1:  # the text's language then picks the model
        served = tuple(code for sources in able.values() for code in sources)
        found = detect(await _wording("\n".join(fields.texts), fields.format), served)
        able = {each: own for each, own in able.items() if found.language in own} or able
    return fields, admitted(request, registry.first(list(able)), fields.texts)


async def _wording(text: str, format: Format) -> str:
    """The text without its markup and addresses, which look like English."""
    return (await in_thread(None, partial(Document, text, format))).view.text


async def _events(
    translator: Translator, fields: TextFields, visit: Visit
) -> AsyncGenerator[dict[str, Any]]:
    sentences = translator.stream_async(fields.only_text("A stream"), fields.options)
    async with contextlib.aclosing(sentences):
        async for sentence in sentences:
            visit.warnings += len(sentence.warnings)
            yield libre_answer([sentence], alternatives=bool(fields.alternatives))
