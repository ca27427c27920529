"""`infer`: picks a request's model, admits the request, and runs it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from regard.errors import LimitError
from regard.runtime.scheduling.cancellation import in_thread, interruptible
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.text.detection import SAMPLE_CHARACTERS, Detection, detect
from regard.runtime.text.document import Document, Format
from regard.runtime.text.languages import is_auto
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.service.core.admission import Admission
from regard.service.core.registry import Registry, ServedModel
from regard.service.core.requests import Answer, PictureRequest, TextRequest
from regard.service.core.selection import Selector
from regard.settings import ServerSettings

MAX_TEXTS = 100_000
# Far more than the detector's sample, so that enough is left beside addresses and code.
DETECTED_CHARACTERS = 50_000


class Inference:
    def __init__(
        self, settings: ServerSettings, registry: Registry, selector: Selector, admission: Admission
    ) -> None:
        self._settings, self._registry = settings, registry
        self._selector, self._admission = selector, admission

    async def infer(
        self, request: PictureRequest[Answer] | TextRequest[Answer], context: RequestContext
    ) -> Answer:
        """The request keeps its model, even across a reload, until `context.resources` closes."""
        if isinstance(request, PictureRequest):
            candidates = self._selector.picture_models(request.model, request.needs)
            served = self._selector.first(candidates, request.version)
            self._admission.admit(served, 0, context)
            assert isinstance(served.model, Classifier)
            return await request.run(served.model, context)
        characters = self._count_characters(request.texts)
        served, detected = await self._pick_translator(request)
        self._admission.admit(served, characters, context)
        assert isinstance(served.model, Translator)
        return await request.run(served.model, context, detected)

    async def detect(self, text: str) -> Detection:
        """Find a text's language. Where it is too short to tell, a served one is preferred."""
        self._count_characters([text])
        directions = [x for each in self._registry.translators() for x in each.spec.directions]
        served = [code for each in directions for code in each.sources]
        return await in_thread(None, partial(_detect, [text[:DETECTED_CHARACTERS]], "text", served))

    async def _pick_translator(
        self, request: TextRequest[Any]
    ) -> tuple[ServedModel, Detection | None]:
        """Pick the model, and hand on a lone text's language if that had to be found for it."""
        options = request.options
        able = self._selector.translators(request.model, options.source, options.target)
        if not is_auto(options.source) or len(able) == 1:
            return self._selector.first(list(able), request.version), None
        served = [code for sources in able.values() for code in sources]
        found = await in_thread(None, partial(_detect, request.texts, options.format, served))
        reading = [each for each, sources in able.items() if found.language in sources]
        chosen = self._selector.first(reading or list(able), request.version)
        return chosen, found if len(request.texts) == 1 else None

    def _count_characters(self, texts: Sequence[str]) -> int:
        if len(texts) > MAX_TEXTS:
            raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
        if (characters := sum(map(len, texts))) > self._settings.max_characters:
            raise too_much_text(self._settings)
        return characters


def too_much_text(limits: ServerSettings) -> LimitError:
    return LimitError(f"The text is past the limit of {limits.max_characters} characters.")


def _detect(texts: Sequence[str], format: Format, served: Sequence[str]) -> Detection:
    """Judge by the first texts, without their markup and addresses, which look like English."""
    wording = ""
    for text in interruptible(texts):
        wording += Document(text, format).view.text + "\n"
        if len(wording) > SAMPLE_CHARACTERS:
            break
    return detect(wording.removesuffix("\n"), tuple(dict.fromkeys(served)))
