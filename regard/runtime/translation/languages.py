"""Matches the language codes in a request to the pairs that a model serves."""

from collections.abc import Sequence

from regard.errors import InputError
from regard.manifest import LanguagePair

AUTO = "auto"


def matching_pairs(pairs: Sequence[LanguagePair], source: str, target: str) -> list[LanguagePair]:
    targets = _closest(target, {pair.target for pair in pairs})
    pairs = [pair for pair in pairs if pair.target in targets]
    sources = {pair.source for pair in pairs}
    if source.lower() != AUTO:
        sources = _closest(source, sources)
    return [pair for pair in pairs if pair.source in sources]


def choose_pair(pairs: Sequence[LanguagePair], source: str, target: str) -> LanguagePair:
    match matching_pairs(pairs, source, target):
        case [pair]:
            return pair
        case []:
            raise InputError(
                f"{source[:20]!r} to {target[:20]!r} is not served; the pairs are {_list(pairs)}."
            )
        case several:
            raise InputError(f"Name the source language, since these all fit: {_list(several)}.")


def _closest(code: str, served: set[str]) -> set[str]:
    """`de-AT` finds `de`, unless the model tells the two apart."""
    tags = _normalize(code).split("-")[:3]
    for count in range(len(tags), 0, -1):
        if found := {each for each in served if _normalize(each) == "-".join(tags[:count])}:
            return found
    return set()


def _normalize(code: str) -> str:
    return code.strip().lower().replace("_", "-")


def _list(pairs: Sequence[LanguagePair]) -> str:
    return ", ".join(dict.fromkeys(f"{pair.source} to {pair.target}" for pair in pairs))
