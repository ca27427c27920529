"""Lists a language's words that a vocabulary cannot spell, so that the runtime can mend them."""

import functools
import unicodedata
from collections.abc import Iterable

import regex
import wordfreq

from regard.runtime.text.languages import closest
from regard.runtime.translation.tokenizer import Tokenizer

COMMON_WORDS = 100_000
KEPT_WORDS = 5000


def find_spellings(tokenizer: Tokenizer, languages: Iterable[str]) -> dict[str, list[str]]:
    """By language, words with their missing letters in brackets, commonest first: `[Ö]l`."""
    # A vocabulary of bytes spells everything, and one of words has no letters to restore.
    if tokenizer.spells("\U00010400") or not tokenizer.spells("qzqzxj"):
        return {}
    spells, listed = functools.cache(tokenizer.spells), tuple(wordfreq.available_languages())
    found = {}
    for language in languages:
        if words := _common_words(code) if (code := closest(language, listed)) else []:
            letters = {letter for each in set("".join(words)) for letter in (each, each.upper())}
            missing = "".join(sorted(x for x in letters if len(x) == 1 and not spells(x)))
            if missing:
                found[language] = _damaged(words, missing)
    return found


@functools.lru_cache(maxsize=4)
def _common_words(language: str) -> list[str]:
    words = wordfreq.top_n_list(language, COMMON_WORDS)
    return [unicodedata.normalize("NFC", word) for word in words if word.isalpha()]


def _damaged(words: list[str], missing: str) -> list[str]:
    """A word that keeps no letter at all gives nothing to go by, unless it is one letter long."""
    gaps = regex.compile(f"[{missing}]+")
    forms = (form for word in words for form in dict.fromkeys((word, word.capitalize())))
    usable = (
        form for form in forms if gaps.search(form) and (len(form) == 1 or gaps.sub("", form))
    )
    return [gaps.sub(r"[\g<0>]", form) for form, _ in zip(usable, range(KEPT_WORDS), strict=False)]
