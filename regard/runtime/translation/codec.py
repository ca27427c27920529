"""Converts between a document's sentences and one model's tokens. It runs no model itself."""

import functools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from regard.bundle import Bundle
from regard.errors import InputError, LimitError
from regard.manifest import (
    SPELLINGS_FILE,
    TARGET_TOKENIZER_FILE,
    TOKENIZER_FILE,
    Generation,
    Translation,
)
from regard.runtime.decoding.sequences import Hypothesis, ScoringGroup, SequenceGroup
from regard.runtime.text.document import Document, Sentence
from regard.runtime.text.languages import LanguagePair, is_in_latin_script
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Traced
from regard.runtime.translation.alignment import Side, count_words
from regard.runtime.translation.draft import Draft, cut_loop, read_back
from regard.runtime.translation.prompt import LIST_MARK, Prompt, bare_prompt, write_prompt
from regard.runtime.translation.tokenizer import Tokenizer

# Models learn from sentences, and leave out parts of anything much longer.
LONGEST_SENTENCE_TOKENS = 128
# A run of protected spans is one token or two, but aligning takes a weight for each pair of them.
LONGEST_SENTENCE_WORDS = 256
# Text has about four. Past this it is refused before the tokenizer has spent time on it.
MAX_CHARACTERS_PER_TOKEN = 64


@dataclass(frozen=True)
class Vocabulary:
    source: Tokenizer
    target: Tokenizer
    embeddings: int
    """The model has an embedding for this many of the source's tokens."""
    spellings: dict[str, list[str]]

    @classmethod
    def of(cls, bundle: Bundle, spec: Translation) -> Self:
        listed = bundle.manifest.checksums
        source = target = Tokenizer(bundle.read(TOKENIZER_FILE).decode(), spec.language_tokens)
        if TARGET_TOKENIZER_FILE in listed:
            target = Tokenizer(bundle.read(TARGET_TOKENIZER_FILE).decode())
        spellings = json.loads(bundle.read(SPELLINGS_FILE)) if SPELLINGS_FILE in listed else {}
        return cls(source, target, bundle.manifest.config["encoder"]["vocabulary_size"], spellings)


class Codec:
    """Serves the bare model for `format=raw`: a text goes in whole, and comes out as it is."""

    verifies = False

    def __init__(self, vocabulary: Vocabulary, spec: Translation) -> None:
        self._vocabulary, self._spec = vocabulary, spec
        self._source, self._target = vocabulary.source, vocabulary.target

    def prompts(self, document: Document, pair: LanguagePair) -> Iterator[Prompt]:
        if len(document.text) > MAX_CHARACTERS_PER_TOKEN * self._spec.max_source_tokens:
            raise self._too_long(f"{len(document.text)} characters")
        for whole in document.sentences(pair.source):
            yield self._checked(bare_prompt(whole, pair, self._source))

    def rewrite(
        self, sentences: Iterable[Sentence], pair: LanguagePair, attempt: int, as_item: bool = False
    ) -> list[Prompt]:
        """Write other prompts for sentences that have been tried. The bare model has none."""
        return []

    def sequence_group(self, prompt: Prompt, width: int) -> SequenceGroup:
        generation = self._generation(prompt.pair)
        # No faithful translation is three times its source's length; a loop ends there.
        limit = 3 * len(prompt.tokens) + 16 + generation.min_length
        limit = min(limit, self._spec.max_target_tokens - 1)
        return SequenceGroup(prompt.tokens, width, limit, generation, scored=self.verifies)

    def scoring_group(self, draft: Draft) -> ScoringGroup:
        """Ask for the likelihood of a draft's tokens, given the task's prefix and no sentence."""
        pair = draft.prompt.pair
        prefix = self._source.encode_prefix(pair.prefix, pair.source)
        unprompted = prefix or [self._spec.generation.end_token]
        return ScoringGroup(unprompted, draft.output, self._generation(pair))

    def read(self, prompt: Prompt, found: Hypothesis) -> Draft:
        view = Traced.of(self._target.decode(found.tokens))
        return Draft(prompt, found.tokens, found.confidence, view, looped=not self._ended(found))

    def sides(self, draft: Draft) -> tuple[Side, Side]:
        """Return the words of the sentence and of its draft, each with its tokens."""
        prompt, prefix = draft.prompt, draft.prompt.prefix
        spans = self._source.source_spans(prefix + prompt.reads.text, prompt.pair.source)
        within = ((max(start - len(prefix), 0), end - len(prefix)) for start, end in spans)
        source = [prompt.reads.origin(span) if span[0] < span[1] else (0, 0) for span in within]
        target = self._target.target_spans(draft.output, mark_unknown=self.verifies)
        return Side.of(prompt.sentence.view, source), Side.of(draft.view, target)

    def _generation(self, pair: LanguagePair) -> Generation:
        generation = self._spec.generation
        if (first := self._spec.language_tokens.get(pair.target)) is not None:
            return generation.model_copy(update={"first_token": first})
        return generation

    def _ended(self, found: Hypothesis) -> bool:
        return found.tokens[-1] == self._spec.generation.end_token

    def _checked(self, prompt: Prompt) -> Prompt:
        if len(prompt.tokens) > self._spec.max_source_tokens:
            raise self._too_long(f"{len(prompt.tokens)} tokens")
        # A tokenizer may have special tokens, such as BART's <mask>, that its model lacks.
        if (token := max(prompt.tokens, default=0)) >= self._vocabulary.embeddings:
            name = self._source.name(token)
            raise InputError(f"The text holds {name!r}, for which the model has no embedding.")
        return prompt

    def _too_long(self, size: str) -> LimitError:
        return LimitError(
            f"The text has {size}, past the limit of {self._spec.max_source_tokens} tokens for "
            "what is translated whole."
        )


class SentenceCodec(Codec):
    """Gives the model single, clean sentences, and reads what it writes with care."""

    verifies = True

    def __init__(self, vocabulary: Vocabulary, spec: Translation) -> None:
        super().__init__(vocabulary, spec)
        words = vocabulary.spellings
        self._speller = functools.cache(lambda language: Speller(words.get(language, [])))

    def prompts(self, document: Document, pair: LanguagePair) -> Iterator[Prompt]:
        """Write a prompt for each sentence. One that is too long is divided, never cut short."""
        latin = is_in_latin_script(document.view.text, pair.source)
        document.protect(self._source.find_special_tokens)
        document.protect(lambda view: self._source.find_unreadable(view, latin))
        return self._fit(document.sentences(pair.source), pair)

    def rewrite(
        self, sentences: Iterable[Sentence], pair: LanguagePair, attempt: int, as_item: bool = False
    ) -> list[Prompt]:
        """Write other prompts for these sentences, or none if one does not fit the model."""
        if as_item and not self._source.spells(LIST_MARK.strip()):
            return []
        prompts = [write_prompt(each, pair, self._source, attempt, as_item) for each in sentences]
        fit = all(len(each.tokens) <= self._spec.max_source_tokens for each in prompts)
        return prompts if fit else []

    def read(self, prompt: Prompt, found: Hypothesis) -> Draft:
        shortened = cut_loop(prompt.tokens, found.tokens, self._ended(found))
        output = found.tokens if shortened is None else shortened
        decoded = Traced.of(self._target.decode(output, mark_unknown=True))
        draft = Draft(prompt, output, found.confidence, decoded, looped=shortened is not None)
        return read_back(draft, self._speller(prompt.pair.target))

    def _fit(self, sentences: Iterable[Sentence], pair: LanguagePair) -> Iterator[Prompt]:
        limit = self._spec.max_source_tokens
        for sentence in sentences:
            view = sentence.view.text
            if len(view) > LONGEST_SENTENCE_WORDS:
                parts = math.ceil(count_words(view) / LONGEST_SENTENCE_WORDS)
                if parts > 1:
                    yield from self._fit(sentence.divide(parts), pair)
                    continue
            prompt = write_prompt(sentence, pair, self._source)
            fits = len(prompt.tokens) <= limit and prompt.length <= LONGEST_SENTENCE_TOKENS
            if fits or len(view) == 1:
                yield self._checked(prompt)
            else:
                parts = max(2, 2 * prompt.length // min(limit, LONGEST_SENTENCE_TOKENS))
                yield from self._fit(sentence.divide(parts), pair)
