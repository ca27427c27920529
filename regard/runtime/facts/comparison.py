"""Checks a translation against its source's figures, and mends in place what it can."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise

import regex

from regard.runtime.facts.conventions import Conventions, plain
from regard.runtime.facts.figures import Code, Figure, Quantity, Time, find_figures, spelled_ranges
from regard.runtime.facts.numerals import (
    MONEY_SCALES,
    Amount,
    amount_at,
    name_at,
    spelled_numbers,
    value_of,
)
from regard.runtime.facts.writing import puts_currency_first, write_figure, write_number
from regard.runtime.text.traced import Edit, Span

_DIGIT = regex.compile(r"\d")
_NUMBER = regex.compile(r"\d{1,3}(?:[ \xa0\u202f]\d{3})+(?:[.,]\d+)?(?!\d)|\d+(?:[.,'\u2019]\d+)*")
_SMALL_NUMBER = regex.compile(r"\b\d\d?\b")
_UNSPACED_NUMBER = regex.compile(r"\d+(?:[.,'\u2019]\d+)*")
_TIME = regex.compile(
    r"(?<!\d|\d[.,:])(\d\d?)(?:(?:[:.,]| ?\p{L}{1,6} ?)(\d\d))?(?!\d)(?: ?(?i:([ap])\.? ?m\b))?"
)
# Models that learned from reports put a section's number before a heading.
_SECTION_NUMBER = regex.compile(r"\d+(?:\.\d+)+\.? (?=\p{Lu})")
_WORD_START = regex.compile(r"(?<!\p{L})\p{L}|[\p{Sc}%°\p{Han}]")
# Canadian French for %.
_PER_HUNDRED = regex.compile(r"(?<=\d )p\. 100\b")
_ROMAN_ONES = "", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"
_CLAIMED = "\0"


@dataclass
class Comparison:
    edits: list[Edit] = field(default_factory=list)
    """These edits mend the translation, and are in order."""
    missing: list[Figure] = field(default_factory=list)
    """The translation lacks or has changed these figures of the source."""
    adds: bool = False
    """It is true if the translation states a number that the source does not."""


def compare(
    source: str,
    translation: str,
    from_: Conventions,
    to: Conventions,
    protected: Sequence[int] = (),
) -> Comparison:
    """Compare a translation's figures with its source's.

    `protected` lists the places in the translation where protected amounts will be put back.
    """
    figures = find_figures(source, from_)
    found = Comparison()
    if figures or protected or _DIGIT.search(translation):
        found = _Matcher(source, translation, from_, to).match(figures, protected)
    for low, high in spelled_ranges(source, from_):
        if low not in figures and not _has_range(translation, int(low.value), to):
            found.missing = sorted({*found.missing, low, high}, key=lambda each: each.span)
    return found


def _has_range(text: str, low: int, language: Conventions) -> bool:
    """Tell whether this number and the next stand close together, in words or in digits."""
    numbers = [(each.span(), int(each[0])) for each in _SMALL_NUMBER.finditer(text)]
    numbers += spelled_numbers(text, language.cardinals)
    return any(
        (first, second) == (low, low + 1) and len(text[before[1] : after[0]].split()) <= 2
        for (before, first), (after, second) in pairwise(sorted(numbers))
    )


class _Matcher:
    def __init__(self, source: str, translation: str, from_: Conventions, to: Conventions) -> None:
        self._source, self._from, self._to = source, from_, to
        self._text = _PER_HUNDRED.sub(lambda x: "%".ljust(len(x[0]), _CLAIMED), translation)
        """This is the translation, with the digits that a figure has claimed blanked out."""
        self._found = Comparison()

    def match(self, figures: list[Figure], protected: Sequence[int]) -> Comparison:
        found = self._found
        found.missing += [x for x in figures if isinstance(x, Code) and not self._find_code(x)]
        found.missing += [x for x in figures if isinstance(x, Time) and not self._find_time(x)]
        waiting = [each for each in figures if isinstance(each, Quantity)]
        for pattern in (_NUMBER, _UNSPACED_NUMBER):  # "26 100" may be two numbers
            for number in pattern.finditer(self._text):
                self._find_quantity(number.span(), waiting)
        found.missing += [each for each in waiting if not self._find_spelled(each)]
        found.missing.sort(key=lambda each: each.span)
        if section := _SECTION_NUMBER.match(self._text):
            self._claim(section.span(), "")
        found.adds = not all(map(self._is_implied, _NUMBER.findall(self._text)))
        for place in protected:
            self._drop_unit_around(place)
        found.edits.sort()
        return found

    def _claim(self, span: Span, new: str | None = None) -> None:
        start, end = span
        edits = self._found.edits
        if new not in (None, self._text[start:end]) and _CLAIMED not in self._text[start:end]:
            edits.append(Edit(start, end, new))
        self._text = self._text[:start] + _CLAIMED * (end - start) + self._text[end:]

    def _find_code(self, code: Code) -> bool:
        """Claim a code in the translation, and restore the marks between its parts."""
        typed = self._source[slice(*code.span)]
        parts = r"[^\p{L}\d]{0,2}".join(regex.findall(r"\p{L}+|\d+", typed))
        start = r"\+?" if typed[0] == "+" else r"\(?" if typed[0] == "(" else ""
        pattern = rf"(?i)(?<!\d|\d[.,]){start}{parts}(?!\d|[.,]\d)"
        if found := regex.compile(pattern, cache_pattern=False).search(self._text):
            self._claim(found.span(), typed)
        return bool(found)

    def _find_time(self, time: Time) -> bool:
        for found in _TIME.finditer(self._text, overlapped=True):
            hour, half = int(found[1]), found[3]
            if half:
                hour = hour % 12 + (12 if half in "pP" else 0)
            if hour % 24 != time.hour:
                continue
            if int(found[2] or 0) == time.minute:
                self._claim(found.span())
                return True
            if not time.minute and found[0][len(found[1])] not in ":.,":  # 9 bis 17 Uhr
                self._claim(found.span(1))
                return True
        return False

    def _find_quantity(self, number: Span, waiting: list[Quantity]) -> None:
        """Claim this number for the quantity that it states, if any."""
        digits, amount = self._text[slice(*number)], amount_at(self._text, number, self._to)
        own = value_of(digits, self._to)
        for value in (own, value_of(digits, self._from)):
            fitting = [x for x in waiting if value is not None and _states(value, amount, x)]
            if fitting:
                quantity = max(fitting, key=lambda each: bool(each.amount.units & amount.units))
                spaced = self._to.group != " " and len(digits.split()) > 1
                if self._settle(quantity, amount, misspelled=spaced or value != own):
                    waiting.remove(quantity)
                return

    def _find_spelled(self, quantity: Quantity) -> bool:
        names = self._to.cardinals | self._to.others
        for span, value in spelled_numbers(self._text, names):
            if value == quantity.value:
                return self._settle(quantity, amount_at(self._text, span, self._to))
        if quantity.ending and 0 < quantity.value < 40:  # le XXe siècle
            tens, ones = divmod(int(quantity.value), 10)
            if regex.search(rf"\b{'X' * tens}{_ROMAN_ONES[ones]}(?!\p{{Lu}})", self._text):
                return True
        # As a part of a compound: zwanzigjährig.
        stems = [x[:-1] for x, value in names.items() if value == quantity.value and x[5:]]
        words = (word for word in plain(self._text).split() if word not in names)
        return any(word.startswith(tuple(stems)) for word in words)

    def _settle(self, quantity: Quantity, amount: Amount, misspelled: bool = False) -> bool:
        """Put right the separators, scale and unit. Return False if a unit or scale is wrong."""
        wanted = quantity.amount
        # With no currency, 1.7m may be metres or millions, and the translation tells which.
        if MONEY_SCALES.get(self._source[wanted.number[1] : wanted.span[1]]) == amount.scale:
            wanted = replace(wanted, scale=amount.scale, units=frozenset())
            quantity = replace(quantity, amount=wanted)
        wrong_scale = amount.scale != wanted.scale and self._differs_in_value(quantity, amount)
        foreign = bool(amount.units) and not self._mentions(self._source, amount.units, self._from)
        is_symbol = amount.unit[1] - amount.unit[0] <= 2
        if wanted.units and not amount.units and _must_stay(wanted.units):
            if not self._mentions(self._text, wanted.units, self._to):
                self._claim(amount.number)
                return False
        # A word may mean something else: livres are books too.
        elif not wanted.units and foreign and _is_measure(amount.units) and is_symbol:
            self._claim(amount.number)
            return False
        if wrong_scale and 1 in (amount.scale, wanted.scale):  # it may stand after a range
            wrong_scale = False
            if not self._scale_is_shared(quantity, amount):
                self._claim(amount.number)
                return False
        swapped = bool(wanted.units and amount.units) and not wanted.units & amount.units
        misplaced = amount.span[0] < amount.number[0] and not puts_currency_first(self._to)
        if swapped or wrong_scale or (misplaced and wanted.units):
            self._claim(amount.span, write_figure(quantity, self._source, self._to))
        elif misspelled:
            self._claim(amount.number, write_number(quantity, self._source, self._to))
        else:
            self._claim(amount.number)
        if _DIGIT.search(self._text, *amount.unit):  # m2
            self._claim((amount.unit[1] - 1, amount.unit[1]))
        return True

    def _differs_in_value(self, quantity: Quantity, amount: Amount) -> bool:
        value = value_of(self._text[slice(*amount.number)], self._to)
        return value is None or value * amount.scale != quantity.value * quantity.amount.scale

    def _scale_is_shared(self, quantity: Quantity, amount: Amount) -> bool:
        """Tell whether the scale stands elsewhere, as it does for the 5 of "5 to 10 million"."""
        text, language, scale = self._source, self._from, amount.scale
        if scale == 1:
            text, language, scale = self._text, self._to, quantity.amount.scale
        starts = (each.start() for each in _WORD_START.finditer(text))
        return any((x := name_at(text, n, language.scales)) and x[1] == scale for n in starts)

    @staticmethod
    def _mentions(text: str, units: frozenset[str], language: Conventions) -> bool:
        starts = (each.start() for each in _WORD_START.finditer(text))
        return any((x := name_at(text, n, language.units)) and x[1] & units for n in starts)

    def _is_implied(self, digits: str) -> bool:
        """Tell whether the source has this number in words."""
        source, words = self._source, self._from.cardinals | self._from.others
        values = [value for _, value in spelled_numbers(source, words)]
        if (value := value_of(digits, self._to)) in values:
            return True
        if value is None or value < 100:
            return False
        # "half a million", "two hundred": too many ways to say it to work them out.
        if 100 in values or any(spelled_numbers(source, self._from.scales)):
            return True
        return any(name.split()[-1] in plain(source) for name, n in words.items() if n == 100)

    def _drop_unit_around(self, place: int) -> None:
        """Drop a unit that the model gave to the placeholder of an amount, which has its own."""
        amount = amount_at(self._text, (place, place + 1), self._to)
        if _is_measure(amount.units) and not self._mentions(self._source, amount.units, self._from):
            start, end = amount.span
            self._claim((start, place) if start < place else (place + 1, end), "")


def _states(value: Decimal, amount: Amount, quantity: Quantity) -> bool:
    if value == quantity.value or value * amount.scale == quantity.value * quantity.amount.scale:
        return True
    return bool(quantity.ending) and quantity.value >= 1900 and value == quantity.value % 100


def _must_stay(units: frozenset[str]) -> bool:
    """Tell whether a unit must be translated. A time span often becomes a compound or an age."""
    return not any(each.startswith("duration") for each in units)


def _is_measure(units: frozenset[str]) -> bool:
    return bool(units) and _must_stay(units) and "concentr-percent" not in units
