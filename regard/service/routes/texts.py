"""/translate, /attention/text and /languages."""

from fastapi import APIRouter, Request, Response

from regard.errors import InputError, LimitError
from regard.runtime.translation.alignment import Kind, Selection
from regard.runtime.translation.translator import Translator
from regard.service.bodies import MAX_TEXTS, read_texts
from regard.service.context import answer, context_of
from regard.service.schemas import Aligned, Language, TextFields, Translated, body_examples

router = APIRouter(tags=["texts"])

_EXAMPLE = {"q": "Good morning.", "source": "en", "target": "de"}
_TEXT = body_examples(
    {
        "application/json": _EXAMPLE,
        "application/x-www-form-urlencoded": _EXAMPLE,
        "text/plain": _EXAMPLE["q"],
    }
)


@router.post("/translate", response_model=Translated, openapi_extra=_TEXT)
async def translate(request: Request) -> Response:
    """Translate `q`, a text or a list of texts, from `source` to `target`.

    Other fields are `format` (text or raw), `beam_size` and `model`.
    Any of them may be in the query string.
    """
    body = await read_texts(request)
    fields, texts, translator = _understand(request, body.fields)
    results = await translator.translate_batch_async(
        texts, fields.target, fields.source, beam_size=fields.beam_size, format=fields.format
    )
    if "q" not in body.fields:  # Hugging Face's form
        return answer([{"translation_text": text} for text in results], translator)
    return answer(
        Translated(text=results if isinstance(fields.q, list) else results[0]), translator
    )


@router.post("/attention/text", response_model=Aligned, openapi_extra=_TEXT)
async def attention_text(
    request: Request, kind: Kind = "cross", layer: int | None = None, head: int | None = None
) -> Response:
    """Translate one text, and show the attention between its words."""
    fields, _, translator = _understand(request, (await read_texts(request)).fields)
    if isinstance(fields.q, list):
        raise InputError("q must be one text, not a list.")
    result = await translator.attention_async(
        fields.q,
        fields.target,
        fields.source,
        beam_size=fields.beam_size,
        format=fields.format,
        selection=Selection(kind, layer, head),
    )
    return answer(Aligned(text=result.translated_text, sentences=result.sentences), translator)


@router.get("/languages", response_model=list[Language])
async def languages(request: Request) -> Response:
    """Every language that a model reads or writes, with those that it translates into."""
    models = context_of(request).registry.models()
    specs = [model.spec for model in models if isinstance(model, Translator)]
    names = {code: name for spec in specs for code, name in spec.language_names.items()}
    pairs = sorted({(pair.source, pair.target) for spec in specs for pair in spec.pairs})
    return answer(
        [
            Language(code=code, name=name, targets=[to for start, to in pairs if start == code])
            for code, name in names.items()
        ]
    )


def _understand(
    request: Request, given: dict[str, object]
) -> tuple[TextFields, list[str], Translator]:
    context, fields = context_of(request), TextFields.model_validate(given)
    texts = fields.q if isinstance(fields.q, list) else [fields.q]
    if len(texts) > MAX_TEXTS:
        raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
    if sum(map(len, texts)) > (limit := context.settings.max_characters):
        raise LimitError(f"The text is past the limit of {limit} characters.")
    return fields, texts, context.registry.translator(fields.model, fields.source, fields.target)
