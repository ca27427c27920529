"""Finds what a sentence states in figures: quantities, times of day, and codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import regex

from regard.runtime.facts.conventions import Conventions, plain
from regard.runtime.facts.numerals import Amount, amount_at, name_at, spelled_numbers, value_of
from regard.runtime.text.traced import Span

# Smaller numbers are words in their own right, which models know and idioms use.
SMALLEST_CHECKED_WORD = 13

_IN_CODE = r"[\p{Latin}\d]"
_SPACED = r"\d{1,3}(?:[ \xa0\u202f]\d{3})+(?:,\d+)?(?!\d)"
_FIGURES = (
    r"(?P<time>(?<![\d.,:])(?P<hour>[012]?\d)"
    r"(?:(?:[:.](?P<minute>[0-5]\d))? ?(?i:(?P<half>[ap])(?:\.m\b(?:\.(?= \p{Ll}|[,;]))?|m\b))"
    r"|:(?P<minute>[0-5]\d)(?![:\d])))"
    r"|(?P<code>(?:\+\d|\(\d{3}\))[\d ()-]{5,20}\d)"
    rf"|(?P<chunk>SPACED(?<!{_IN_CODE})(?:\p{{Lu}}++-)*+\p{{Latin}}*+\d"
    rf"(?:{_IN_CODE}|[.,:/'-](?=\d)|(?<=0)'s\b|-(?=\p{{Lu}}+\b))*+)"
)
_FIGURE = regex.compile(_FIGURES.replace("SPACED", ""))
_SPACED_FIGURE = regex.compile(_FIGURES.replace("SPACED", f"{_SPACED}|"))
# One number or a range of two, and an ending such as a unit or an ordinal's.
_NUMBERS = regex.compile(
    r"(?P<number>\d(?:[.,' \xa0\u202f]?\d)*+)(?:[-/:](?P<number>[\d.,]++))?('?\p{L}*+)"
)
_ONE_SHORT_WORD = regex.compile(r" \p{L}{1,4} ")
_PHONE_OR_PADDED = regex.compile(r"\d{3}-\d{4}|(?!0\d$).*?(?<![\d.,' \xa0\u202f])0\d.*")
_ABOUT_VERSIONS = regex.compile(
    r"(?i)\b(?:versi|up(?:grad|dat)|downgrad|release\b|firmware|install)"
)
# A name, as in "Python 3.11" or "iOS 17.2", or a part of a document.
_BEFORE_A_LABEL = regex.compile(
    r"(?r)(?:(?<=[\p{L},] )\p{Lu}\p{L}*|\p{Ll}\p{Lu}\p{L}*|§"
    r"|(?i:section|chapter|article|clause|paragraph|figure|table|step)) $"
)


@dataclass(frozen=True, slots=True)
class Quantity:
    amount: Amount
    value: Decimal
    spelled: bool = False
    ending: str = ""
    """These letters follow the number and are no unit, as in 21st and 1990s."""

    @property
    def span(self) -> Span:
        start, end = self.amount.span
        return start, end + len(self.ending)


@dataclass(frozen=True, slots=True)
class Time:
    span: Span
    hour: int
    """It runs from 0 to 23."""
    minute: int


@dataclass(frozen=True, slots=True)
class Code:
    """Marks what stays as typed: a version, a date in digits, a phone number, a product name."""

    span: Span


Figure = Quantity | Time | Code


def find_figures(text: str, language: Conventions) -> list[Figure]:
    """Find a text's figures, in order and without overlaps."""
    figures: list[Figure] = []
    candidates = [*_in_digits(text, language), *_in_words(text, language)]
    for figure in sorted(candidates, key=lambda each: each.span):
        if not figures or figures[-1].span[1] <= figure.span[0]:
            figures.append(figure)
    return figures


def spelled_ranges(text: str, language: Conventions) -> Iterator[tuple[Quantity, Quantity]]:
    """Find ranges in words, such as "one or two", which models shorten to one end."""
    for (low, first), (high, second) in pairwise(spelled_numbers(text, language.cardinals)):
        if second == first + 1 and _ONE_SHORT_WORD.fullmatch(text, low[1], high[0]):
            yield (
                Quantity(amount_at(text, low, language), Decimal(first), spelled=True),
                Quantity(amount_at(text, high, language), Decimal(second), spelled=True),
            )


def _in_digits(text: str, language: Conventions) -> Iterator[Figure]:
    for found in (_SPACED_FIGURE if language.group == " " else _FIGURE).finditer(text):
        if found["time"] and (hour := int(found["hour"])) <= (12 if found["half"] else 23):
            if found["half"]:
                hour = hour % 12 + (12 if found["half"] in "pP" else 0)
            yield Time(found.span(), hour, int(found["minute"] or 0))
        else:
            quantities = _quantities(text, found.span(), language)
            yield from quantities
            if not quantities:
                yield Code(found.span())


def _quantities(text: str, span: Span, language: Conventions) -> list[Quantity]:
    """Read a span as a quantity or a range of two. A code gives none."""
    found = _NUMBERS.fullmatch(text, *span)
    if not found or _PHONE_OR_PADDED.fullmatch(found[0]):
        return []
    quantities = []
    for number in found.spans("number"):
        if (value := value_of(text[slice(*number)], language)) is None:
            return []
        amount = amount_at(text, number, language)
        ending = text[amount.span[1] : span[1]] if number[1] == found.start(2) else ""
        if ending and not (ending.islower() and len(ending) <= 3):
            return []
        if _is_label(text, amount):
            return []
        quantities.append(Quantity(amount, value, ending=ending))
    return quantities


def _is_label(text: str, amount: Amount) -> bool:
    """Tell whether what looks like a decimal number is a version or a section's number."""
    start, end = amount.number
    if amount.span != amount.number or not regex.fullmatch(r"\d+\.\d\d?", text[start:end]):
        return False
    return bool(_ABOUT_VERSIONS.search(text) or _BEFORE_A_LABEL.search(text, 0, start))


def _in_words(text: str, language: Conventions) -> Iterator[Quantity]:
    found = list(spelled_numbers(text, language.cardinals))
    for span, value in found:
        amount = amount_at(text, span, language)
        measures = any(not unit.startswith("duration") for unit in amount.units) and value > 1
        if (value >= SMALLEST_CHECKED_WORD or measures) and not _in_longer_number(
            text, amount, language
        ):
            yield Quantity(amount, Decimal(value), spelled=True)


def _in_longer_number(text: str, amount: Amount, language: Conventions) -> bool:
    """Tell whether a number word is part of a longer one, as in "twenty-first"."""
    start, end = amount.number
    hundred = [name.split()[-1] for name, value in language.cardinals.items() if value == 100]
    words = {*hundred, *language.scales}
    neighbours = plain(text[:start]).split()[-2:] + plain(text[end:]).split()[:1]
    return (
        amount.scale != 1
        or bool(name_at(text, end, language.others))
        or not words.isdisjoint(neighbours + plain(text[start:end]).split())
    )
