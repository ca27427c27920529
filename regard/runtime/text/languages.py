"""Matches the language codes in a request to the pairs that a model serves."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import langcodes

from regard.errors import InputError
from regard.manifest import Direction

AUTO = "auto"
_MAX_CODE_LENGTH = 35
# langcodes' distance from Norwegian to Bokmål, which are one language under two codes.
_ALIAS_DISTANCE = 1


@dataclass(frozen=True)
class LanguagePair:
    source: str
    target: str
    prefix: str


def find_pairs(directions: Sequence[Direction], source: str, target: str) -> list[LanguagePair]:
    """The served pairs that fit: one, or for `auto` one per source language."""
    found = closest(target, tuple(code for each in directions for code in each.targets))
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
    """`de-AT` finds `de`, and `zh-TW` finds `zh-Hant` if the model has it, else `zh`."""
    return _closest(code.strip(), served) if len(code) <= _MAX_CODE_LENGTH else None


@functools.lru_cache(maxsize=1024)
def _closest(code: str, served: tuple[str, ...]) -> str | None:
    if code in served:
        return code
    try:
        wanted = standard_code(code)
    except ValueError:
        return None
    distances = {each: langcodes.tag_distance(wanted, standard_code(each)) for each in served}
    related = [
        each
        for each, distance in distances.items()
        if distance <= _ALIAS_DISTANCE or _language(each) == _language(wanted)
    ]
    return min(related, key=lambda each: (distances[each], each != wanted), default=None)


def standard_code(code: str) -> str:
    """`deu_Latn` -> `de`. Raises ValueError for what is not shaped like a language code."""
    return langcodes.standardize_tag(code, macro=True)


def uses_latin_script(code: str) -> bool:
    return langcodes.get(code).maximize().script == "Latn"


def _language(code: str) -> str:
    return standard_code(code).partition("-")[0]
