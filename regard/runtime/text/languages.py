"""Matches the language codes in a request to the pairs that a model serves."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import langcodes
import regex
from langcodes.data_dicts import MACROLANGUAGES

from regard.errors import InputError
from regard.manifest import Direction

AUTO = "auto"
_MAX_CODE_LENGTH = 35
# langcodes' distance from Norwegian to Bokmål, which are one language under two codes.
_ALIAS_DISTANCE = 1
# Codes that no standard has: LibreTranslate's two, and M2M100's for Northern Sotho.
_NONSTANDARD = {"zt": "zh-Hant", "pb": "pt-BR", "ns": "nso"}
# These have no one written standard, so a model's variety stands for the whole language.
# Cantonese does not stand for Chinese, nor Egyptian for Arabic.
_ANY_VARIETY = ("ff", "ps", "qu")
_LANGUAGE = regex.compile(r"[a-zA-Z]{2,3}(?=[-_]|$)")
_VARIANT = regex.compile(rf"{_LANGUAGE.pattern}(?:[-_](?:[a-zA-Z]{{4}}|[a-zA-Z]{{2}})(?=[-_]|$))?")
_LATIN = regex.compile(r"\p{Latin}+")
_LETTERS = regex.compile(r"\p{L}+")


@dataclass(frozen=True)
class LanguagePair:
    source: str
    target: str
    prefix: str


def target_codes(directions: Sequence[Direction]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(code for each in directions for code in each.targets))


def find_pairs(directions: Sequence[Direction], source: str, target: str) -> list[LanguagePair]:
    """Find the served pairs that fit: one, or for `auto` one per source language."""
    found = _find_target(directions, target)
    prefixes = {
        code: each.prefix for each in directions if found in each.targets for code in each.sources
    }
    sources = list(prefixes) if is_auto(source) else [closest(source, tuple(prefixes))]
    return [LanguagePair(code, found, prefixes[code]) for code in sources if code and found]


def require_pairs(directions: Sequence[Direction], source: str, target: str) -> list[LanguagePair]:
    if pairs := find_pairs(directions, source, target):
        return pairs
    served = "; ".join(dict.fromkeys(each.describe() for each in directions))
    raise InputError(f"{source[:20]!r} to {target[:20]!r} is not served; the pairs are {served}.")


def is_auto(code: str) -> bool:
    return code.strip().lower() == AUTO


def closest(code: str, served: tuple[str, ...]) -> str | None:
    """Find the served code that is closest to a requested one.

    `de-AT` finds `de`, and `zh-TW` finds `zh-Hant` if the model has it, else `zh`.
    """
    return _closest(code.strip(), served) if len(code) <= _MAX_CODE_LENGTH else None


@functools.lru_cache(maxsize=1024)
def _closest(code: str, served: tuple[str, ...]) -> str | None:
    if code in served:
        return code
    # langcodes remembers every tag that it parses, so it gets no more of the user's than it needs.
    if not (first := _LANGUAGE.match(code)):
        return None
    language = _language(first[0])
    related = [
        each
        for each in served
        if langcodes.tag_distance(language, _language(each)) <= _ALIAS_DISTANCE
    ]
    if not related and (group := MACROLANGUAGES.get(language, language)) in _ANY_VARIETY:
        related = [each for each in served if _is_variety(_language(each), language, group)]
    if len(related) < 2:
        return next(iter(related), None)
    variant = _respelled(found[0] if (found := _VARIANT.match(code)) else first[0])
    wanted, named = standard_code(variant), langcodes.get(variant).language

    def distance(each: str) -> tuple[int, bool, bool]:
        # Twi's standard code is Akan's, but a model may have both.
        other_variety = langcodes.get(each).language != named
        standard = standard_code(_respelled(each))
        return langcodes.tag_distance(wanted, standard), other_variety, each != wanted

    return min(related, key=distance)


def standard_code(code: str) -> str:
    """Normalize a code, as `deu_Latn` to `de`. A malformed one raises ValueError."""
    return langcodes.standardize_tag(code, macro=True)


def is_in_latin_script(text: str, language: str) -> bool:
    """Tell whether both a language and this text of it are written in Latin letters.

    The text counts too, since langcodes gives that script to any language it does not know.
    """
    if langcodes.get(language).maximize().script != "Latn":
        return False
    latin, letters = (sum(map(len, each.findall(text))) for each in (_LATIN, _LETTERS))
    return 2 * latin > letters


def _find_target(directions: Sequence[Direction], target: str) -> str | None:
    """Find the served target for a code, preferring a Marian token that names its script.

    `>>cmn<<` marks text of no known script, so `zh` takes `>>cmn_Hans<<`. A request that names
    such a token itself still gets it.
    """
    served = target_codes(directions)
    if (found := closest(target, served)) is None or "-" in found:
        return found
    tokens = {each.prefix.strip(): each.targets for each in directions}
    for token, targets in tokens.items():
        if targets == [found] and token.endswith("<<") and token[2:-2] != target.strip().lower():
            script = langcodes.get(found).maximize().script
            return next(iter(tokens.get(f"{token[:-2]}_{script}<<", ())), found)
    return found


def _is_variety(served: str, wanted: str, group: str) -> bool:
    """Tell whether one of two languages is the group, and the other belongs to it."""
    return group in (served, wanted) and MACROLANGUAGES.get(served, served) == group


def _respelled(code: str) -> str:
    return _NONSTANDARD.get(code.lower(), code)


def _language(code: str) -> str:
    return standard_code(_respelled(code)).partition("-")[0]
