"""/translate, /attention/text, /detect and /languages."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response

from regard.errors import LimitError
from regard.runtime.text.detection import Detection, choose_source, detect
from regard.runtime.text.document import Document, Format
from regard.runtime.text.languages import is_auto
from regard.runtime.translation.alignment import Kind, Selection
from regard.runtime.translation.answers import attention_answer, libre_answer
from regard.runtime.translation.translator import Translator
from regard.service.bodies import MAX_TEXTS, read_texts
from regard.service.context import answer, context_of
from regard.service.events import answer_events
from regard.service.schemas import (
    Aligned,
    DetectFields,
    Language,
    TextFields,
    TranslateAnswer,
    body_examples,
)

router = APIRouter(tags=["texts"])

_EXAMPLE = {"q": "Good morning.", "source": "en", "target": "de"}
_TEXT = body_examples(
    {
        "application/json": _EXAMPLE,
        "application/x-www-form-urlencoded": _EXAMPLE,
        "text/plain": _EXAMPLE["q"],
    }
)


@router.post("/translate", response_model=TranslateAnswer, openapi_extra=_TEXT)
async def translate(request: Request) -> Response:
    """Translate `q`, a text or a list of texts, from `source` to `target`.

    Other fields are `format` (text, html or raw), `alternatives`, `beam_size`, `glossary`,
    `stream` and `model`. Any of them may be in the query string.
    """
    body = await read_texts(request)
    fields, translator = await _understand(request, body.fields)
    if fields.stream:
        return await answer_events(_events(translator, fields), translator)
    results = await translator.translate_async(fields.texts, fields.options)
    if "q" not in body.fields:  # Hugging Face's form
        return answer([{"translation_text": each.text} for each in results], translator)
    return answer(
        libre_answer(results, isinstance(fields.q, list), bool(fields.alternatives)), translator
    )


@router.post("/attention/text", response_model=Aligned, openapi_extra=_TEXT)
async def attention_text(
    request: Request, kind: Kind = "cross", layer: int | None = None, head: int | None = None
) -> Response:
    """Translate one text, and show the attention between its words."""
    fields, translator = await _understand(request, (await read_texts(request)).fields)
    text, selection = fields.only_text("Attention"), Selection(kind, layer, head)
    result = await translator.attention_async(text, fields.options, selection)
    return answer(attention_answer(result, bool(fields.alternatives)), translator)


@router.post(
    "/detect",
    response_model=list[Detection],
    openapi_extra=body_examples({"application/json": {"q": "Guten Morgen, wie geht es dir?"}}),
)
async def detect_language(request: Request) -> Response:
    """The language of `q`. Where the text is too short to tell, a served one is preferred."""
    text = DetectFields.model_validate((await read_texts(request)).fields).q
    _check_size(request, [text])
    served = context_of(request).registry.source_languages()
    return answer([detect(await _wording(text, "text"), served)])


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
    _check_size(request, fields.texts)
    able = registry.able_translators(fields.model, fields.source, fields.target)
    if is_auto(fields.source) and len(able) > 1:  # the text's language then picks the model
        served = tuple(code for sources in able.values() for code in sources)
        found = choose_source(await _wording("\n".join(fields.texts), fields.format), served)
        able = {each: sources for each, sources in able.items() if found.language in sources}
    return fields, registry.first(list(able))


def _check_size(request: Request, texts: list[str]) -> None:
    if len(texts) > MAX_TEXTS:
        raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
    if sum(map(len, texts)) > (limit := context_of(request).settings.max_characters):
        raise LimitError(f"The text is past the limit of {limit} characters.")


async def _wording(text: str, format: Format) -> str:
    """The text without its markup and addresses, which look like English."""
    return (await asyncio.to_thread(Document, text, format)).view.text


async def _events(translator: Translator, fields: TextFields) -> AsyncIterator[dict[str, Any]]:
    async for sentence in translator.stream_async(fields.only_text("A stream"), fields.options):
        yield libre_answer([sentence], alternatives=bool(fields.alternatives))
