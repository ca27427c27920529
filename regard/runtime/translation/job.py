"""One request's texts on their way through a translator: prompts out, sentences back in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import get_args

from regard.errors import InputError
from regard.manifest import Translation
from regard.runtime.decoding.search import MAX_BEAM_SIZE
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.detection import choose_source
from regard.runtime.text.document import Document, Format
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.languages import AUTO, is_auto, require_pairs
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
            raise InputError("format must be text, html or raw.")
        if self.beam_size is not None and not 1 <= self.beam_size <= MAX_BEAM_SIZE:
            raise InputError(f"beam_size must be from 1 to {MAX_BEAM_SIZE}.")
        if not 0 <= self.alternatives < MAX_BEAM_SIZE:
            raise InputError(f"alternatives must be from 0 to {MAX_BEAM_SIZE - 1}.")
        if self.glossary and self.format == "raw":
            raise InputError("A glossary needs format text or html, since raw changes nothing.")


class Job:
    def __init__(
        self,
        texts: Sequence[str],
        options: Options,
        selection: Selection | None,
        codec: Codec,
        spec: Translation,
    ) -> None:
        self.options, self.codec = options, codec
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
        """The sentences accepted since the last call."""
        [assembly] = self._assemblies.values()
        if self._complete:
            assembly.close()
        parts, assembly.parts = assembly.parts, []
        return parts

    def results(self) -> list[Translated]:
        return [assembly.whole() for assembly in interruptible(self._assemblies.values())]

    def _read(self, texts: Sequence[str]) -> Iterator[Prompt]:
        """Every text is opened first, so that one in another language stops all work."""
        glossary, sources = Glossary(self.options.glossary or {}), tuple(self._pairs)
        target, pairs = self._pairs[sources[0]].target, {}
        for text in interruptible(texts):
            document, detected = Document(text, self.options.format, glossary, target), None
            self._budget.expect(document.held_characters * (1 + self.options.alternatives))
            if is_auto(self.options.source):
                detected = choose_source(document.view.text, sources)
            self._assemblies[document] = Assembly(document, detected)
            pairs[document] = self._pairs[detected.language if detected else sources[0]]
        prompts: Iterable[Prompt] = (
            prompt
            for document, pair in interruptible(pairs.items())
            for prompt in self.codec.prompts(document, pair)
        )
        if self.selection:  # so that too large an answer is refused before the model runs
            prompts = list(prompts)
            for prompt in prompts:
                self._budget.attend(count_words(prompt.sentence.view.text))
        yield from prompts
