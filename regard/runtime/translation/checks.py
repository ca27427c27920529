"""Finds what is wrong with a draft. Each check works for any model and pair of languages."""

from enum import Enum

import regex

from regard.runtime.text.detection import language_other_than
from regard.runtime.text.protection import GAP
from regard.runtime.translation.draft import Draft

# Mean log-probabilities of a draft's tokens. Below the first, it is tested for hallucination.
DOUBTFUL = -0.6
UNSURE = -0.8
# How much likelier a translation's tokens are with its source than with none, in nats a token.
# Sound ones lie above 1.6, and hallucinations below 1.2.
LEAST_GAIN = 1.4
# From this many tokens on, a model may stop in mid-sentence.
LONG_TOKENS = 48
SHORTEST_SHARE = 0.4
# Of a source's common words. Related languages share many.
COPIED_SHARE = 0.8
LONGEST_ABBREVIATION = 3

_FINISHED = regex.compile(r"""[\p{STerm}\p{Pf}\p{Pi}\p{Pe}"':;]\s*\Z""")
_WORD = regex.compile(r"\p{L}{2,}")
_CONTENT = regex.compile(rf"[\p{{L}}\p{{N}}{GAP}]")


class Fault(Enum):
    """Names a draft's defect, with a weight for comparing drafts and the text of its warning."""

    EMPTY = 16, "got no translation"
    HALLUCINATED = 16, "got a translation that the model made up"
    LOOP = 12, "made the model loop"
    FIGURES = 8, "lost or changed a number in its translation"
    ADDED = 8, "gained a number in its translation"
    FOREIGN = 5, "may have been translated into another language"
    UNCHANGED = 3, "may not have been translated"
    SHORT = 4, "may be translated only in part"
    LOST = 2, "lost a protected span, which was put back at its likeliest place"
    UNSURE = 3, "has a translation that the model is unsure of"
    UNSPELLED = 1, "has a character in its translation that the model cannot write"

    def __init__(self, weight: int, description: str) -> None:
        self.weight, self.description = weight, description

    @property
    def misleads(self) -> bool:
        """Tell whether such a draft is worse than no translation."""
        return self.weight >= Fault.FIGURES.weight


def _is_empty(draft: Draft) -> bool:
    return not _CONTENT.search(draft.view.text)


def _ignores_source(draft: Draft) -> bool:
    """Tell whether a draft is about as likely with no source at all (Sennrich et al., 2024)."""
    return draft.gain is not None and draft.gain < LEAST_GAIN


def _is_unchanged(draft: Draft) -> bool:
    """Tell whether a draft copies its source, unless that is a name or an abbreviation."""
    words = _WORD.findall(draft.prompt.reads.text)
    if all(map(str.isupper, words)):
        is_name = sum(1 for word in words if len(word) > LONGEST_ABBREVIATION) < 2
    else:
        is_name = len(words) > 1 and all(word[0].isupper() for word in words)
    return not is_name and draft.prompt.pair.source != draft.prompt.pair.target and _is_copy(draft)


def _is_short(draft: Draft) -> bool:
    source, length = draft.prompt.sentence.view.text, draft.prompt.length
    if length >= LONG_TOKENS and _FINISHED.search(source) and not _FINISHED.search(draft.view.text):
        return True
    return length >= LONG_TOKENS // 3 and len(draft.output) < SHORTEST_SHARE * length


def find_faults(draft: Draft) -> list[Fault]:
    source, language = draft.prompt.pair.source, _other_language(draft)
    found = {
        Fault.EMPTY: _is_empty(draft),
        Fault.HALLUCINATED: _ignores_source(draft) or (language == source and not _is_copy(draft)),
        Fault.LOOP: draft.looped,
        Fault.FIGURES: bool(draft.facts.missing),
        Fault.ADDED: draft.facts.adds,
        Fault.FOREIGN: language not in (None, source),
        Fault.UNCHANGED: _is_unchanged(draft),
        Fault.SHORT: _is_short(draft),
        Fault.LOST: bool(draft.lost),
        Fault.UNSURE: draft.confidence < UNSURE,
        Fault.UNSPELLED: draft.unspelled,
    }
    return [fault for fault in Fault if found[fault]]


def faults_after_scoring(scored: Draft, faults: list[Fault]) -> list[Fault]:
    """Update the faults found before a draft's `gain` was known, without repeating the checks."""
    if not _ignores_source(scored):
        return faults
    return [fault for fault in Fault if fault in faults or fault is Fault.HALLUCINATED]


def _is_copy(draft: Draft) -> bool:
    read = _WORD.findall(draft.prompt.reads.text)
    written = _WORD.findall(draft.view.text.casefold())
    common = [word for word in read if word.islower()]
    if len(common) < 3:
        return written == [word.casefold() for word in read]
    copied = [word for word in common if word.casefold() in written]
    return len(copied) >= COPIED_SHARE * len(common)


def _other_language(draft: Draft) -> str | None:
    """Detect a draft's language, if not the target. Names look foreign, so they are left out."""
    words = " ".join(word for word in _WORD.findall(draft.view.text) if not word[0].isupper())
    return language_other_than(words, draft.prompt.pair.target)
