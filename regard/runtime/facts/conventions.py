"""Looks up how a language writes numbers, units and currencies in Unicode's CLDR."""

import contextlib
import difflib
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import babel
import regex
from babel import numbers, units
from unicode_rbnf import FormatPurpose, RbnfEngine

# CLDR's units, with the symbols that stand for them in any language.
UNITS = {
    "length-kilometer": ("km",),
    "length-meter": ("m",),
    "length-centimeter": ("cm",),
    "length-millimeter": ("mm",),
    "length-mile": ("mi",),
    "length-yard": ("yd", "yds"),
    "length-foot": ("ft",),
    "length-inch": (),
    "area-square-kilometer": ("km2", "sq km"),
    "area-square-meter": ("m2", "sq m", "qm"),
    "area-square-mile": ("sq mi",),
    "area-square-foot": ("sq ft", "sq. ft"),
    "area-hectare": ("ha",),
    "area-acre": (),
    "mass-tonne": ("ton", "tons"),
    "mass-kilogram": ("kg", "kilo", "kilos"),
    "mass-gram": ("g",),
    "mass-milligram": ("mg",),
    "mass-pound": ("lb", "lbs"),
    "mass-ounce": ("oz",),
    "mass-stone": (),
    "volume-liter": ("l",),
    "volume-milliliter": ("ml",),
    "volume-gallon": ("gal",),
    "volume-pint": (),
    "volume-quart": (),
    "volume-fluid-ounce": ("fl oz", "fl. oz"),
    "volume-tablespoon": ("tbsp",),
    "volume-teaspoon": ("tsp",),
    "speed-kilometer-per-hour": ("km/h", "kph"),
    "speed-mile-per-hour": ("mph", "mi/h"),
    "temperature-celsius": ("°c", "° c"),
    "temperature-fahrenheit": ("°f", "° f"),
    "digital-kilobyte": ("kb",),
    "digital-megabyte": ("mb",),
    "digital-gigabyte": ("gb",),
    "digital-terabyte": ("tb",),
    "concentr-percent": ("%",),
    **{f"duration-{each}": () for each in ("year", "month", "week", "day", "hour", "minute")},
}
# A currency stands for all that share its name, with their symbols and codes.
CURRENCIES = {
    "USD": ("$", "us$", "usd", "cad", "aud"),
    "EUR": ("€", "eur"),
    "GBP": ("£", "gbp"),
    "JPY": ("¥", "jpy"),
    "CNY": ("¥", "cny", "rmb"),
    "INR": ("₹", "inr"),
    "CHF": ("chf",),
    "RUB": ("₽",),
    "MXN": ("mxn",),
    "PLN": ("zł", "pln"),
}
LARGEST_SPELLED = 100
# CLDR keeps a language's other spellings, such as metre, under a region.
_SPELLINGS = {"en": "en_GB"}
# Usual names that CLDR lacks.
_OTHER_NAMES = {
    "fr": {"length-mile": ["milles"], "length-foot": ["pi"], "length-yard": ["verges"]},
    "ro": {"concentr-percent": ["la sută"]},
}
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
# Romanian is written with commas or with cedillas.
_PLAIN = str.maketrans("şţ-\xa0\u202f", "șț   ", "\xad")


@dataclass(frozen=True, eq=False)
class Conventions:
    """Describes how one language writes figures. Names are keyed as `plain` gives them."""

    locale: babel.Locale
    decimal: str
    group: str
    units: dict[str, frozenset[str]]
    """Each name maps to all that it can mean: a pound is money or weight."""
    scales: dict[str, int]
    cardinals: dict[str, int]
    others: dict[str, int]
    """A translation may write these words as numbers too: ordinals and months."""


def plain(words: str) -> str:
    return " ".join(words.casefold().translate(_PLAIN).split())


@functools.cache
def conventions_of(language: str) -> Conventions:
    """Load a language's conventions. One that CLDR lacks gets neutral ones, with unit symbols."""
    try:
        locale = babel.Locale.parse(language, sep="-")
    except (babel.UnknownLocaleError, ValueError):
        locale = babel.Locale("root")
    months = {plain(name): n for n, name in locale.months["format"]["wide"].items()}
    return Conventions(
        locale,
        numbers.get_decimal_symbol(locale),
        plain(numbers.get_group_symbol(locale)) or " ",
        _unit_names(locale),
        _scale_names(locale),
        _spelled(locale.language, FormatPurpose.CARDINAL),
        _spelled(locale.language, FormatPurpose.ORDINAL) | months,
    )


def currency_word(locale: babel.Locale, code: str, count: float) -> str:
    """Pick the word that names a currency whatever its country: of `US-Dollar`, `Dollar`."""
    shared = _shared_currency_words(locale)
    english = numbers.get_currency_name(code, locale="en").split()[-1].casefold()

    def likeliest(word: str) -> float:
        likeness = difflib.SequenceMatcher(None, word.casefold(), english).ratio()
        return likeness + shared[word.casefold()[:4]] / 50

    words: list[str] = _WORD.findall(numbers.get_currency_name(code, count, locale))
    return max(words, key=likeliest, default=code)


@functools.cache
def _shared_currency_words(locale: babel.Locale) -> Counter[str]:
    names = (_WORD.findall(name.casefold()) for name in locale.currencies.values())
    return Counter(word[:4] for words in names for word in words if len(word) > 3)


def _unit_names(locale: babel.Locale) -> dict[str, frozenset[str]]:
    meanings = defaultdict(set)
    for unit, symbols in UNITS.items():
        others = _OTHER_NAMES.get(locale.language, {}).get(unit, [])
        for name in (*symbols, *_long_names(unit, locale), *others):
            meanings[name].add(unit)
    for code, symbols in CURRENCIES.items():
        for name in (*symbols, *(plain(currency_word(locale, code, n)) for n in (1, 2, 5))):
            meanings[name].add(code)
    return {name: frozenset(each) for name, each in meanings.items()}


def _long_names(unit: str, locale: babel.Locale) -> Iterator[str]:
    locales = [locale, babel.Locale.parse(_SPELLINGS.get(locale.language, locale))]
    # French counts memory in Mo and Go.
    lengths: list[Any] = ["long", "short"] if unit.startswith("digital") else ["long"]
    for each, length, count in itertools.product(locales, lengths, (1, 2, 5)):
        name = plain(regex.sub(r"\d", "", units.format_unit(count, unit, length, locale=each)))
        yield name
        if unit.startswith("temperature"):  # "degrees" is often left out
            yield name.rpartition(" ")[2]


def _scale_names(locale: babel.Locale) -> dict[str, int]:
    scales = {}
    for length in ("short", "long"):
        for patterns in locale.compact_decimal_formats[length].values():
            for value, pattern in patterns.items():
                name = plain(regex.sub(r"[0'.]", "", pattern.pattern))
                # A lone Latin letter is too often a unit.
                if pattern.pattern.count("0") == 1 and not regex.fullmatch(r"[a-z]?", name):
                    scales[name] = int(value)
    return scales


def _spelled(language: str, purpose: FormatPurpose) -> dict[str, int]:
    words: dict[str, int] = {}
    with contextlib.suppress(Exception):  # CLDR lacks rules for many languages
        engine = RbnfEngine.for_language(language)
        for number in range(LARGEST_SPELLED + 1):
            forms = engine.format_number(number, purpose).text_by_ruleset.values()
            words |= dict.fromkeys(map(plain, forms), number)
    return words
