"""Reads numbers, in digits or in words, with the scale, unit or currency beside them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeVar

import regex

from regard.runtime.facts.conventions import CURRENCIES, Conventions, plain
from regard.runtime.text.traced import Span

Meaning = TypeVar("Meaning")

# Prices are shortened so in any language: $5m.
MONEY_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "tn": 10**12}
# In characters. What is longer is a code.
LONGEST_NUMBER = 22
LONGEST_NAME_WORDS = 5
# A name of at least this many letters may be inflected: Meter, Metern.
SHORTEST_STEM = 4
LONGEST_ENDING = 2

_SYMBOLS = [symbol for symbols in CURRENCIES.values() for symbol in symbols]
_CURRENCY_BEFORE = regex.compile(r"(?ri)(?<!\p{L})(\L<symbols>) ?$", symbols=_SYMBOLS)
_COUNTRY_DOLLAR = regex.compile(r"(?r)(?<!\p{L})\p{Lu}{1,2}\$ ?$")
# Words, or single characters where a script has no spaces; each may end a name.
_PIECE = regex.compile(
    r"[ \xa0\u202f-]?(?:[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Sc}%°/.]"
    r"|(?V1:[\p{L}\p{M}--\p{Han}]++)(?:2\b)?+(?!['\u2019]\p{L}))"
)
# As in "millions de dollars", "millions d'euros" and "US dollars".
_LINK = regex.compile(r" (?:\p{Ll}{1,2}['\u2019]|\p{Ll}{2}(?= )|\p{Lu}{2}(?=[ -]))")
_WORD = regex.compile(r"\p{L}++")


@dataclass(frozen=True, slots=True)
class Amount:
    """Locates a number together with its scale and its unit or currency."""

    span: Span
    number: Span
    scale: int = 1
    units: frozenset[str] = frozenset()
    unit: Span = (0, 0)


def amount_at(text: str, number: Span, language: Conventions) -> Amount:
    """Widen a number over its currency, its scale and its unit."""
    amount, (start, end) = Amount(number, number), number
    before = max(start - 5, 0)
    if found := _COUNTRY_DOLLAR.search(text, before, start):
        amount = _with_currency(amount, found.span(), language.units["$"])
    elif found := _CURRENCY_BEFORE.search(text, before, start):
        amount = _with_currency(amount, found.span(1), language.units[plain(found[1])])
    scales = language.scales | MONEY_SCALES if amount.units else language.scales
    # Where a word is a unit as it stands, it is no inflected scale: milles.
    scale = name_at(text, end, scales)
    if scale and (amount.units or plain(text[end : scale[0]]) not in language.units):
        end, value = scale
        if (
            text.startswith(".", end)
            and text[end + 1 : end + 2] == " "
            and _unit_at(text, end + 1, language)
        ):
            end += 1  # Mio. Euro
        amount = replace(amount, span=(amount.span[0], end), scale=value)
    if unit := _unit_at(text, end, language):
        span, units = unit
        if not amount.units or units & CURRENCIES.keys():
            amount = replace(amount, span=(amount.span[0], span[1]), units=units, unit=span)
    return amount


def name_at(text: str, start: int, names: Mapping[str, Meaning]) -> tuple[int, Meaning] | None:
    """Return the end and the meaning of the longest name that stands here."""
    ends, position = list[int](), start
    while len(ends) < LONGEST_NAME_WORDS and (piece := _PIECE.match(text, position)):
        ends.append(position := piece.end())
    for end in reversed(ends):
        words = plain(text[start:end])
        stems = (words[:-cut] for cut in range(1, LONGEST_ENDING + 1) if words[-cut:].isalpha())
        for name in (words, words.replace(" ", ""), *(x for x in stems if len(x) >= SHORTEST_STEM)):
            if name in names:
                return end, names[name]
    return None


def spelled_numbers(text: str, names: Mapping[str, int]) -> Iterator[tuple[Span, int]]:
    """Yield the longest runs of words that name a number."""
    words, index = list(_WORD.finditer(text)), 0
    keys = [plain(word[0]) for word in words]
    while index < len(words):
        length = 1
        if keys[index] in names:
            runs = range(min(LONGEST_NAME_WORDS, len(words) - index), 0, -1)
            spans = ((n, (words[index].start(), words[index + n - 1].end())) for n in runs)
            length, span = next((n, x) for n, x in spans if plain(text[slice(*x)]) in names)
            yield span, names[plain(text[slice(*span)])]
        index += length


def value_of(digits: str, language: Conventions) -> Decimal | None:
    """Parse digits as the language writes them, or return None. Spaces may always group them."""
    if len(digits) > LONGEST_NUMBER:
        return None
    whole, _, fraction = plain(digits).partition(language.decimal)
    first, *groups = regex.split(rf"[ '\u2019{regex.escape(language.group)}]", whole)
    if not "".join([first, *groups, fraction]).isdecimal() or not first:
        return None
    # India groups in twos above a thousand.
    if groups and (len(first) > 3 or len(groups[-1]) != 3 or {*map(len, groups)} - {2, 3}):
        return None
    return Decimal("".join([first, *groups, ".", fraction]))


def _with_currency(amount: Amount, symbol: Span, units: frozenset[str]) -> Amount:
    return replace(amount, span=(symbol[0], amount.span[1]), units=units, unit=symbol)


def _unit_at(text: str, start: int, language: Conventions) -> tuple[Span, frozenset[str]] | None:
    link = _LINK.match(text, start)
    for place in (start, *([link.end()] if link else [])):
        if found := name_at(text, place, language.units):
            end, units = found
            if text[end : end + 1].isdecimal() and units & CURRENCIES.keys():  # the next amount's
                return None
            if place == start or end - place > 3 or units & CURRENCIES.keys():
                return (end - len(text[place:end].lstrip(" \xa0\u202f-")), end), units
    return None
