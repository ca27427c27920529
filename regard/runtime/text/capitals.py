"""Models misread capitals, so they get ordinary case, and the capitals are put back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import regex

from regard.runtime.text.traced import Edit, Span

# Shorter words in capitals are mostly abbreviations: US, IT, AM.
SHORTEST_STRESSED = 3
_WORD = r"(?<![\w'\u2019])\p{Lu}++(?:['\u2019]\p{Lu}++)?(?!\w)"
_RUN = regex.compile(rf"{_WORD}(?:[^\p{{L}}]{{1,12}}?{_WORD})*+")
_TWO_CAPITALS = regex.compile(r"\p{Lu}{2}")
_NOT_A_CAPITAL = regex.compile(r"[\p{Ll}\p{Lo}]")
_LETTER = regex.compile(r"\p{L}")


@dataclass(frozen=True)
class Calmed:
    edits: list[Edit] = field(default_factory=list)
    stressed: list[Span] = field(default_factory=list)
    """The spans whose translation goes back into capitals."""
    throughout: bool = False


def calm(sentence: str, count_tokens: Callable[[str], int]) -> Calmed:
    """An ordinary word takes fewer tokens in lower case. An abbreviation does not, and stays."""
    if not _TWO_CAPITALS.search(sentence) or not (first := _LETTER.search(sentence)):
        return Calmed()
    throughout = not _NOT_A_CAPITAL.search(sentence)
    edits, stressed = [], []
    for run in _RUN.finditer(sentence):
        words = list(regex.finditer(_WORD, sentence, pos=run.start(), endpos=run.end()))
        sizes = [(word[0], count_tokens(word[0].lower())) for word in words]
        common = [(word, lower) for word, lower in sizes if _is_common(word, lower)]
        if 3 * len(common) < len(words) and not throughout:
            continue
        stressed.append(run.span())
        # The model knows NOT and WHO as they stand, and would take the second for a question.
        known = all(count_tokens(word) <= lower for word, lower in common)
        if not common or (known and len(words) == 1):
            continue
        for word in words:
            usual = min(word[0].lower(), word[0].capitalize(), word[0], key=count_tokens)
            if word.start() == first.start() or usual.partition("'")[0] == "i":
                usual = usual[0].upper() + usual[1:]
            edits.append(Edit(*word.span(), usual))
    return Calmed(edits, [] if throughout else stressed, throughout)


def _is_common(word: str, tokens: int) -> bool:
    """Whether a word takes so few tokens in lower case that it is hardly an abbreviation."""
    return len(word) >= SHORTEST_STRESSED and tokens <= (len(word) // 3 if len(word) > 4 else 1)
