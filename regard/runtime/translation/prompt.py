"""Writes what the model reads for a sentence, with placeholders and in a spelling it knows."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from regard.runtime.text.capitals import Truecased, truecase
from regard.runtime.text.document import Sentence
from regard.runtime.text.languages import LanguagePair
from regard.runtime.text.protection import GAP, IN_VIEW, ProtectedSpan
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.translation.tokenizer import Tokenizer

# T5 lost P1 in 1 of 276 trial sentences, the best of nine forms. A retry takes the next letter.
LETTERS = "PXZQ"
FIRST_NUMBER = 71
LIST_MARK = "- "
# The name of a protected span that stands for a figure.
AMOUNT = "amount"

# Chinese, Japanese and Arabic commas, which a translation writes in its own way.
_OWN_COMMAS = "\u3001\uff0c\uff1b\u060c\u061b"
# Adjacent protected spans share a placeholder: a full name, or words in another script.
_GAPS = regex.compile(rf"{GAP}(?:(?: *+|[^\s\p{{L}}{GAP}{_OWN_COMMAS}]{{1,3}}){GAP})*+")
_TOUCHES = regex.compile(r"[\p{Cased}\d]")


@dataclass(frozen=True, slots=True)
class Placeholder:
    name: str
    view: str
    """It replaces this text, which has a gap for each of `protected_spans`."""
    protected_spans: list[ProtectedSpan]
    touches: tuple[bool, bool]
    """These say whether a word touched it on the left and on the right."""

    def as_one_span(self) -> ProtectedSpan:
        texts = (protected.text for protected in self.protected_spans)
        span = self.protected_spans[0].span[0], self.protected_spans[-1].span[1]
        return ProtectedSpan(span, "word", regex.sub(GAP, lambda _: next(texts), self.view))


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    sentence: Sentence
    pair: LanguagePair
    reads: Traced
    """The model reads this text after the task's prefix."""
    tokens: list[int]
    """They include the prefix and the special tokens."""
    length: int
    """This counts the tokens of the sentence alone."""
    original: Sentence
    """This is the sentence before any of its figures were protected."""
    placeholders: list[Placeholder] = field(default_factory=list)
    capitals: Truecased = field(default_factory=Truecased)
    accented: dict[str, str] = field(default_factory=dict)
    """It maps words that lost their accents, in lower case, to their source spelling."""
    attempt: int = 0
    as_item: bool = False
    """It is true if the sentence is put to the model as an item of a list."""

    @property
    def prefix(self) -> str:
        return _prefix(self.pair, self.as_item)


def bare_prompt(sentence: Sentence, pair: LanguagePair, tokenizer: Tokenizer) -> Prompt:
    tokens = tokenizer.encode(pair.prefix + sentence.view.text, pair.source)
    return Prompt(sentence, pair, sentence.view, tokens, len(tokens), sentence)


def write_prompt(
    sentence: Sentence,
    pair: LanguagePair,
    tokenizer: Tokenizer,
    attempt: int = 0,
    as_item: bool = False,
) -> Prompt:
    view = sentence.view
    capitals = truecase(view.text, tokenizer.count)
    reads = view.edit(capitals.edits)
    simpler = list(tokenizer.simplify(reads.text))
    accented = {new.lower(): reads.text[a:b] for a, b, new in simpler if new.isalpha()}
    reads = reads.edit(simpler)

    in_view = (each for each in sentence.protected_spans if each.role in IN_VIEW)
    words, numbers = _names(LETTERS[attempt:], reads.text), _numbers(reads.text)
    placeholders, edits = [], []
    for gaps in _GAPS.finditer(reads.text):
        own = list(itertools.islice(in_view, gaps[0].count(GAP)))
        name = next(numbers if own[0].role == "number" and not attempt else words)
        start, end = gaps.span()
        left = bool(start and _TOUCHES.match(reads.text, start - 1))
        right = bool(_TOUCHES.match(reads.text, end))
        placeholders.append(Placeholder(name, gaps[0], own, (left, right)))
        # A vocabulary of whole words has no placeholder to copy; attention then finds the place.
        written = " "
        if tokenizer.spells(name):
            written = (" " if left else "") + name + (" " if right else "")
        edits.append(Edit(start, end, written))
    reads = reads.edit(edits)
    tokens = tokenizer.encode(_prefix(pair, as_item) + reads.text, pair.source)
    length = len(tokens) - len(tokenizer.encode_prefix(pair.prefix, pair.source))
    return Prompt(
        sentence,
        pair,
        reads,
        tokens,
        length,
        sentence,
        placeholders,
        capitals,
        accented,
        attempt,
        as_item,
    )


def _prefix(pair: LanguagePair, as_item: bool) -> str:
    return pair.prefix + LIST_MARK if as_item else pair.prefix


def _names(letters: str, text: str) -> Iterator[str]:
    """Yield P1, P2 and so on, in a letter that the text itself does not use that way."""
    letter = min(letters, key=lambda each: bool(regex.search(rf"(?i){each}\d", text)))
    names = (f"{letter}{number}" for number in itertools.count(1))
    yield from (name for name in names if name not in text.upper())


def _numbers(text: str) -> Iterator[str]:
    """Yield numeric placeholders for counts, or `%d files` would become a kind of file."""
    return (str(each) for each in itertools.count(FIRST_NUMBER, 3) if str(each) not in text)
