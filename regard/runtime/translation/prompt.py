"""What the model reads for a sentence: stand-ins for its holds, in a spelling that it knows."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from regard.runtime.text.capitals import Calmed, calm
from regard.runtime.text.document import Sentence
from regard.runtime.text.holds import GAP, IN_VIEW, Hold
from regard.runtime.text.languages import LanguagePair
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.translation.tokenizer import Tokenizer

# T5 lost P1 in 1 of 276 trial sentences, the best of nine forms. A retry takes the next letter.
LETTERS = "PXZQ"
FIRST_NUMBER = 71
LIST_MARK = "- "
# The name of a hold that stands for a figure.
AMOUNT = "amount"

# Chinese, Japanese and Arabic commas, which a translation writes in its own way.
_OWN_COMMAS = "\u3001\uff0c\uff1b\u060c\u061b"
# Holds side by side share a stand-in: a full name, or words in another script.
_GAPS = regex.compile(rf"{GAP}(?:(?: *+|[^\s\p{{L}}{GAP}{_OWN_COMMAS}]{{1,3}}){GAP})*+")
_TOUCHES = regex.compile(r"[\p{Cased}\d]")


@dataclass(frozen=True, slots=True)
class StandIn:
    name: str
    view: str
    """What it stands for, with a gap for each of `holds`."""
    holds: list[Hold]
    touches: tuple[bool, bool]
    """Whether a word touched it on the left and on the right."""

    def as_one_hold(self) -> Hold:
        texts = (hold.text for hold in self.holds)
        span = self.holds[0].span[0], self.holds[-1].span[1]
        return Hold(span, "word", regex.sub(GAP, lambda _: next(texts), self.view))


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    sentence: Sentence
    pair: LanguagePair
    reads: Traced
    """Without the task's prefix."""
    tokens: list[int]
    """With the prefix and the markers."""
    length: int
    """Of the sentence alone, in tokens."""
    original: Sentence
    """The sentence before any of its figures were protected."""
    stand_ins: list[StandIn] = field(default_factory=list)
    capitals: Calmed = field(default_factory=Calmed)
    accented: dict[str, str] = field(default_factory=dict)
    """The words that lost their accents, in lower case, with their spelling in the source."""
    attempt: int = 0
    as_item: bool = False
    """Whether it is put to the model as an item of a list."""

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
    capitals = calm(view.text, tokenizer.count)
    reads = view.edit(capitals.edits)
    simpler = list(tokenizer.simplify(reads.text))
    accented = {new.lower(): reads.text[a:b] for a, b, new in simpler if new.isalpha()}
    reads = reads.edit(simpler)

    holds = (hold for hold in sentence.holds if hold.role in IN_VIEW)
    words, numbers = _names(LETTERS[attempt:], reads.text), _numbers(reads.text)
    stand_ins, edits = [], []
    for gaps in _GAPS.finditer(reads.text):
        own = list(itertools.islice(holds, gaps[0].count(GAP)))
        name = next(numbers if own[0].role == "number" and not attempt else words)
        start, end = gaps.span()
        left = bool(start and _TOUCHES.match(reads.text, start - 1))
        right = bool(_TOUCHES.match(reads.text, end))
        stand_ins.append(StandIn(name, gaps[0], own, (left, right)))
        # A vocabulary of whole words has no stand-in to copy; attention then finds the place.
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
        stand_ins,
        capitals,
        accented,
        attempt,
        as_item,
    )


def _prefix(pair: LanguagePair, as_item: bool) -> str:
    return pair.prefix + LIST_MARK if as_item else pair.prefix


def _names(letters: str, text: str) -> Iterator[str]:
    """P1, P2 and so on, in a letter that the text itself does not use that way."""
    letter = min(letters, key=lambda each: bool(regex.search(rf"(?i){each}\d", text)))
    names = (f"{letter}{number}" for number in itertools.count(1))
    yield from (name for name in names if name not in text.upper())


def _numbers(text: str) -> Iterator[str]:
    """A count reads as a number, or `%d files` would become a kind of file."""
    return (str(each) for each in itertools.count(FIRST_NUMBER, 3) if str(each) not in text)
