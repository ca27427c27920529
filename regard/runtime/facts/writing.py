"""Writes a source's figure as the target language would."""

import datetime
from decimal import Decimal

import regex
from babel import dates, numbers, units

from regard.runtime.facts.conventions import CURRENCIES, UNITS, Conventions, currency_word, plain
from regard.runtime.facts.figures import Figure, Quantity, Time


def write_figure(figure: Figure, source: str, language: Conventions) -> str:
    if isinstance(figure, Quantity) and not figure.ending:
        return _with_plain_spaces(_quantity(figure, source, language))
    if isinstance(figure, Time):
        moment = datetime.time(figure.hour, figure.minute)
        return _with_plain_spaces(dates.format_time(moment, "short", locale=language.locale))
    return source[slice(*figure.span)]


def write_number(quantity: Quantity, source: str, language: Conventions) -> str:
    """Write a number with the target's separators, and the source's decimals and grouping."""
    typed = source[slice(*quantity.amount.number)]
    decimal_points = 0 if quantity.value.as_tuple().exponent == 0 else 1
    grouped = len(regex.findall(r"\D", typed)) > decimal_points and not quantity.spelled
    digits = f"{quantity.value:,f}" if grouped else f"{quantity.value:f}"
    return digits.translate({ord(","): language.group, ord("."): language.decimal})


def puts_currency_first(language: Conventions) -> bool:
    return str(language.locale.currency_formats["standard"].pattern).startswith("¤")


def _quantity(quantity: Quantity, source: str, language: Conventions) -> str:
    amount, number = quantity.amount, write_number(quantity, source, language)
    if amount.scale != 1:
        number = _scaled(number, quantity.value, amount.scale, language)
    if not amount.units:
        return number
    typed, unit = source[slice(*amount.unit)].strip(), min(amount.units)
    count = quantity.value * amount.scale
    if unit in CURRENCIES and (plain(typed) in CURRENCIES[unit] or typed.endswith("$")):
        if not puts_currency_first(language):
            return f"{number} {typed}"
        return f"{typed} {number}" if typed.isalpha() else typed + number
    if unit in CURRENCIES:
        return f"{number} {currency_word(language.locale, unit, float(count))}"
    if plain(typed) in UNITS[unit]:
        return f"{number} {typed}"
    return units.format_unit(count, unit, format="0", locale=language.locale).replace(
        numbers.format_decimal(count, "0", language.locale), number, 1
    )


def _scaled(number: str, value: Decimal, scale: int, language: Conventions) -> str:
    """Add the word for a scale, or write all the digits if the language has no such word."""
    forms = language.locale.compact_decimal_formats["long"]
    form = forms.get(language.locale.plural_form(value), forms["other"])
    pattern = (form.get(str(scale)) or forms["other"].get(str(scale))) if form else None
    if pattern and pattern.pattern.count("0") == 1 and pattern.pattern != "0":
        return str(pattern.pattern).replace("'", "").replace("0", number)
    return numbers.format_decimal(value * scale, locale=language.locale)


def _with_plain_spaces(text: str) -> str:
    """Replace special spaces with the plain ones that models write, so a text has one kind."""
    return regex.sub(r"\s", " ", text)
