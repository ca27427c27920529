"""Between a document's sentences and one model's tokens. It runs no model itself."""

import functools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from regard.bundle import Bundle
from regard.errors import InputError, LimitError
from regard.manifest import SPELLINGS_FILE, TARGET_TOKENIZER_FILE, TOKENIZER_FILE, Translation
from regard.runtime.decoding.search import Search
from regard.runtime.text.document import Document, Sentence
from regard.runtime.text.languages import LanguagePair, is_in_latin_script
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Traced
from regard.runtime.translation.alignment import Side, count_words
from regard.runtime.translation.draft import Draft, Fault, cut_loop, read_back, stops_short
from regard.runtime.translation.prompt import NUDGE, Prompt, write_prompt
from regard.runtime.translation.tokenizer import Tokenizer

# Models learn from sentences, and leave out parts of anything much longer.
LONGEST_SENTENCE_TOKENS = 128
RETRY_PART_TOKENS = 32
# A run of holds is one token or two, but aligning takes a weight for each pair of them.
LONGEST_SENTENCE_WORDS = 256
# Text has about four. Past this it is refused before the tokenizer has spent time on it.
MAX_CHARACTERS_PER_TOKEN = 64


class Codec:
    def __init__(self, bundle: Bundle, spec: Translation) -> None:
        self._spec, listed = spec, bundle.manifest.checksums
        self._embeddings: int = bundle.manifest.config["encoder"]["vocabulary_size"]
        self._source = self._target = Tokenizer(
            bundle.read(TOKENIZER_FILE).decode(), spec.language_tokens
        )
        if TARGET_TOKENIZER_FILE in listed:
            self._target = Tokenizer(bundle.read(TARGET_TOKENIZER_FILE).decode())
        words = json.loads(bundle.read(SPELLINGS_FILE)) if SPELLINGS_FILE in listed else {}
        self._speller = functools.cache(lambda language: Speller(words.get(language, [])))
        self._framing = functools.cache(lambda pair: self._source.encode(pair.prefix, pair.source))

    def prompts(self, document: Document, pair: LanguagePair) -> Iterator[Prompt]:
        """A prompt a sentence. One that is too long is divided, never cut short."""
        if document.format == "raw":
            if len(document.text) > MAX_CHARACTERS_PER_TOKEN * self._spec.max_source_tokens:
                raise self._too_long(f"{len(document.text)} characters")
        else:
            latin = is_in_latin_script(document.view.text, pair.source)
            document.hold(self._source.find_markers)
            document.hold(lambda view: self._source.find_unreadable(view, latin))
        return self._fit(document.sentences(pair.source), pair, attempt=0)

    def second_try(self, draft: Draft) -> list[Prompt]:
        """The sentence with other stand-ins, and in parts or, if it is short, with a nudge."""
        prompt = draft.prompt
        if prompt.sentence.document.format == "raw" or set(draft.faults) <= {Fault.UNSPELLED}:
            return []
        parts = max(
            -(-self._length(prompt) // RETRY_PART_TOKENS), 1 + (Fault.SHORT in draft.faults)
        )
        pair = prompt.pair
        if parts == 1 and self._source.spells(NUDGE.strip()):
            pair = replace(pair, prefix=pair.prefix + NUDGE)
        return list(self._fit(prompt.sentence.divide(parts), pair, attempt=1))

    def search(self, prompt: Prompt, width: int) -> Search:
        generation, spec = self._spec.generation, self._spec
        if (first := spec.language_tokens.get(prompt.pair.target)) is not None:
            generation = generation.model_copy(update={"first_token": first})
        # No faithful translation is three times its source's length; a loop ends there.
        limit = min(3 * len(prompt.tokens) + 16 + generation.min_length, spec.max_target_tokens - 1)
        return Search(prompt.tokens, width, limit, generation)

    def read(self, prompt: Prompt, output: list[int]) -> Draft:
        ended = output[-1] == self._spec.generation.end_token
        if prompt.sentence.document.format == "raw":
            view = Traced.of(self._target.decode(output))
            return Draft(prompt, output, view, [], [], [Fault.LOOP] * (not ended))
        faults = []
        if (shortened := cut_loop(prompt.tokens, output, ended)) is not None:
            output, faults = shortened, [Fault.LOOP]
        decoded = self._target.decode(output, mark_unknown=True)
        if not faults and stops_short(self._length(prompt), len(output), decoded):
            faults = [Fault.SHORT]
        return read_back(prompt, output, decoded, self._speller(prompt.pair.target), faults)

    def sides(self, draft: Draft) -> tuple[Side, Side]:
        """The words of the sentence and of its draft, each with its tokens."""
        prompt, prefix = draft.prompt, draft.prompt.pair.prefix
        spans = self._source.source_spans(prefix + prompt.reads.text, prompt.pair.source)
        within = ((max(start - len(prefix), 0), end - len(prefix)) for start, end in spans)
        source = [prompt.reads.origin(span) if span[0] < span[1] else (0, 0) for span in within]
        target = self._target.target_spans(draft.output, prompt.sentence.document.format != "raw")
        return Side.of(prompt.sentence.view, source), Side.of(draft.view, target)

    def _length(self, prompt: Prompt) -> int:
        return len(prompt.tokens) - len(self._framing(prompt.pair))

    def _fit(
        self, sentences: Iterable[Sentence], pair: LanguagePair, attempt: int
    ) -> Iterator[Prompt]:
        limit = self._spec.max_source_tokens
        for sentence in sentences:
            view, raw = sentence.view.text, sentence.document.format == "raw"
            if not raw and len(view) > LONGEST_SENTENCE_WORDS:
                parts = math.ceil(count_words(view) / LONGEST_SENTENCE_WORDS)
                if parts > 1:
                    yield from self._fit(sentence.divide(parts), pair, attempt)
                    continue
            prompt = write_prompt(sentence, pair, self._source, attempt)
            fits, length = len(prompt.tokens) <= limit, self._length(prompt)
            whole = raw or len(view) == 1
            if fits and (whole or length <= LONGEST_SENTENCE_TOKENS):
                yield self._embeddable(prompt)
            elif whole:
                raise self._too_long(f"{len(prompt.tokens)} tokens")
            else:
                parts = max(2, 2 * length // min(limit, LONGEST_SENTENCE_TOKENS))
                yield from self._fit(sentence.divide(parts), pair, attempt)

    def _embeddable(self, prompt: Prompt) -> Prompt:
        """A tokenizer may have markers, such as BART's `<mask>`, that its model lacks."""
        if (token := max(prompt.tokens, default=0)) >= self._embeddings:
            name = self._source.name(token)
            raise InputError(f"The text holds {name!r}, for which the model has no embedding.")
        return prompt

    def _too_long(self, size: str) -> LimitError:
        return LimitError(
            f"The text has {size}, past the limit of {self._spec.max_source_tokens} tokens for "
            "what is translated whole."
        )
