"""Truecases a sentence, since models misread capitals, and notes where to restore them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import regex

from regard.runtime.text.traced import Edit, Span

# Shorter words in capitals are mostly abbreviations: US, IT, AM.
SHORTEST_EMPHASIZED = 3
_WORD = r"(?<![\w'\u2019])\p{Lu}++(?:['\u2019]\p{Lu}++)?(?!\w)"
_RUN = regex.compile(rf"{_WORD}(?:[^\p{{L}}]{{1,12}}?{_WORD})*+")
_TWO_CAPITALS = regex.compile(r"\p{Lu}{2}")
_NOT_A_CAPITAL = regex.compile(r"[\p{Ll}\p{Lo}]")
_LETTER = regex.compile(r"\p{L}")


@dataclass(frozen=True)
class Truecased:
    edits: list[Edit] = field(default_factory=list)
    emphasized: list[Span] = field(default_factory=list)
    """The translations of these spans go back into capitals."""
    all_caps: bool = False


def truecase(sentence: str, count_tokens: Callable[[str], int]) -> Truecased:
    """Put words in capitals into ordinary case, and leave abbreviations as they are.

    An ordinary word takes fewer tokens in lower case, and an abbreviation does not.
    """
    if not _TWO_CAPITALS.search(sentence) or not (first := _LETTER.search(sentence)):
        return Truecased()
    all_caps = not _NOT_A_CAPITAL.search(sentence)
    edits, emphasized = [], []
    for run in _RUN.finditer(sentence):
        words = list(regex.finditer(_WORD, sentence, pos=run.start(), endpos=run.end()))
        sizes = [(word[0], count_tokens(word[0].lower())) for word in words]
        common = [(word, lower) for word, lower in sizes if _is_common(word, lower)]
        if 3 * len(common) < len(words) and not all_caps:
            continue
        emphasized.append(run.span())
        # The model knows NOT and WHO as they stand, and would take the second for a question.
        known = all(count_tokens(word) <= lower for word, lower in common)
        if not common or (known and len(words) == 1):
            continue
        for word in words:
            usual = min(word[0].lower(), word[0].capitalize(), word[0], key=count_tokens)
            if word.start() == first.start() or usual.partition("'")[0] == "i":
                usual = usual[0].upper() + usual[1:]
            edits.append(Edit(*word.span(), usual))
    return Truecased(edits, [] if all_caps else emphasized, all_caps)


def _is_common(word: str, tokens: int) -> bool:
    """Tell whether a word takes so few tokens in lower case that it is hardly an abbreviation."""
    return len(word) >= SHORTEST_EMPHASIZED and tokens <= (len(word) // 3 if len(word) > 4 else 1)
