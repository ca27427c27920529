"""One request's texts on their way through a translator: prompts out, sentences back in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import get_args

from regard.errors import InputError
from regard.manifest import Translation
from regard.runtime.decoding.sequences import MAX_BEAM_SIZE
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.detection import Detection, detect, not_served
from regard.runtime.text.document import Document, Format
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.languages import AUTO, LanguagePair, closest, is_auto, require_pairs
from regard.runtime.translation.alignment import Selection, count_words
from regard.runtime.translation.assembly import Assembly, Finished, Translated
from regard.runtime.translation.codec import Codec
from regard.runtime.translation.limits import AnswerBudget
from regard.runtime.translation.prompt import Prompt

BRIEF_CHARACTERS = 300


@dataclass(frozen=True)
class Options:
    """`target` and `source` are language codes; `beam_size` defaults to the checkpoint's."""

    target: str
    source: str = AUTO
    format: Format = "text"
    beam_size: int | None = None
    alternatives: int = 0
    glossary: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.format not in get_args(Format):
            raise InputError(f"format must be one of {', '.join(get_args(Format))}.")
        if self.beam_size is not None and not 1 <= self.beam_size <= MAX_BEAM_SIZE:
            raise InputError(f"beam_size must be from 1 to {MAX_BEAM_SIZE}.")
        if not 0 <= self.alternatives < MAX_BEAM_SIZE:
            raise InputError(f"alternatives must be from 0 to {MAX_BEAM_SIZE - 1}.")
        if self.glossary and self.format == "raw":
            raise InputError("A glossary needs another format than raw, which changes nothing.")


class Job:
    def __init__(
        self,
        texts: Sequence[str],
        options: Options,
        selection: Selection | None,
        codec: Codec,
        spec: Translation,
        detected: Detection | None = None,
    ) -> None:
        self.options, self.codec, self._detected = options, codec, detected
        self.selection = selection
        """The attention to return, if any."""
        self.width = options.beam_size or spec.generation.beam_size
        self.brief = len(texts) == 1 and len(texts[0]) <= BRIEF_CHARACTERS and not options.glossary
        """Whether reading and writing it take too little time to hold up other requests."""
        self.exhausted = False
        """Whether `take` has handed out the last prompt."""
        self._complete = False
        self._budget = AnswerBudget(sum(map(len, texts)))
        self._pairs = {
            pair.source: pair
            for pair in require_pairs(spec.directions, options.source, options.target)
        }
        self._assemblies: dict[Document, Assembly] = {}
        self._warnings: dict[Document, list[str]] = {}
        self._prompts, self._next = self._read(texts), list[Prompt]()

    def take(self, count: int) -> list[Prompt]:
        prompts = self._next + list(islice(self._prompts, count + 1 - len(self._next)))
        self._next, self.exhausted = prompts[count:], len(prompts) <= count
        return prompts[:count]

    def accept(self, sentences: Sequence[Finished], last: bool) -> None:
        for sentence in sentences:
            self._budget.write(sum(map(len, (sentence.text, *sentence.alternatives))))
            self._assemblies[sentence.sentence.document].add(sentence)
        self._complete = last

    def drain(self) -> list[Translated]:
        """Return the sentences accepted since the last call."""
        [assembly] = self._assemblies.values()
        if self._complete:
            assembly.close()
        parts, assembly.parts = assembly.parts, []
        return parts

    def results(self) -> list[Translated]:
        wholes = {x: assembly.whole() for x, assembly in interruptible(self._assemblies.items())}
        return [
            replace(whole, warnings=self._warnings[x]) if x in self._warnings else whole
            for x, whole in wholes.items()
        ]

    def _read(self, texts: Sequence[str]) -> Iterator[Prompt]:
        """Yield the prompts. Every text is opened first, so an unreadable one stops all work."""
        glossary = Glossary(self.options.glossary or {})
        opened = [self._open(text, glossary, len(texts) == 1) for text in interruptible(texts)]
        prompts: Iterable[Prompt] = (
            prompt
            for document, pair in interruptible(filter(None, opened))
            for prompt in self.codec.prompts(document, pair)
        )
        if self.selection:  # so that too large an answer is refused before the model runs
            prompts = list(prompts)
            for prompt in prompts:
                self._budget.attend(count_words(prompt.sentence.view.text))
        yield from prompts

    def _open(
        self, text: str, glossary: Glossary, alone: bool
    ) -> tuple[Document, LanguagePair] | None:
        """Read a text and find its languages. One that comes back as it is gives None."""
        sources = tuple(self._pairs)
        pair, detected = self._pairs[sources[0]], None
        document = Document(text, self.options.format, glossary, pair.target)
        self._budget.expect(document.protected_characters * (1 + self.options.alternatives))
        if is_auto(self.options.source):
            detected = self._detected or detect(document.view.text, sources)
            language = detected.language
            if _is_in_target(detected, sources, pair.target):
                self._pass_through(text, detected, None)
                return None
            if language not in sources:
                if alone:
                    raise not_served(language)
                warning = (
                    f"The text is in {language}, which is not served; it comes back as it was."
                )
                self._pass_through(text, detected, warning)
                return None
            pair = self._pairs[language]
        self._assemblies[document] = Assembly(document, detected)
        return document, pair

    def _pass_through(self, text: str, detected: Detection, warning: str | None) -> None:
        untouched = Document(text, "raw")
        self._assemblies[untouched] = Assembly(untouched, detected)
        if warning:
            self._warnings[untouched] = [warning]


def _is_in_target(detected: Detection, sources: tuple[str, ...], target: str) -> bool:
    if detected.language not in sources:
        return bool(closest(detected.language, (target,)))
    # A model from English to English alone is there to rewrite such a text.
    return detected.language == target and len(sources) > 1 and detected.confidence > 0
