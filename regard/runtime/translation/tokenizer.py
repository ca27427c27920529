"""From texts to sentences of tokens that fit the model, and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import tokenizers

from regard.errors import LimitError
from regard.manifest import LanguagePair
from regard.runtime.translation.sentences import Span, divide, find_sentences


@dataclass(frozen=True)
class Sentence:
    span: Span
    tokens: list[int]
    """With the task's prefix and the end marker."""


class Tokenizer:
    def __init__(self, definition: str, max_tokens: int) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._max_tokens = max_tokens

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def split(self, text: str, pair: LanguagePair) -> list[Sentence]:
        """A text's sentences. One that is too long for the model is divided, never cut short."""
        return list(self._fit(text, find_sentences(text, pair.source), pair.prefix))

    def whole(self, text: str, pair: LanguagePair) -> list[Sentence]:
        """The text as one sentence, whatever it holds."""
        if not text.strip():
            return []
        if len(tokens := self.encode(pair.prefix + text)) > self._max_tokens:
            raise LimitError(
                f"The text has {len(tokens)} tokens, past the limit of {self._max_tokens} "
                "for format raw."
            )
        return [Sentence((0, len(text)), tokens)]

    def source_spans(self, sentence: str, prefix: str) -> list[Span]:
        """Each token's characters in the sentence; the prefix's tokens lie before its start."""
        offsets = self._tokenizer.encode(prefix + sentence).offsets
        return [(start - len(prefix), end - len(prefix)) for start, end in offsets]

    def target_spans(self, tokens: Sequence[int]) -> list[Span]:
        """Each token's characters in the decoded text."""
        ends = [len(self.decode(tokens[:count])) for count in range(1, len(tokens) + 1)]
        return list(zip([0, *ends], ends, strict=False))

    def _fit(self, text: str, spans: Iterable[Span], prefix: str) -> Iterator[Sentence]:
        for start, end in spans:
            tokens = self.encode(prefix + text[start:end])
            if len(tokens) <= self._max_tokens:
                yield Sentence((start, end), tokens)
            elif end - start == 1:
                raise LimitError(
                    f"The model's prefix is past its limit of {self._max_tokens} tokens."
                )
            else:
                parts = 2 * len(tokens) // self._max_tokens
                yield from self._fit(text, divide(text, (start, end), parts), prefix)
