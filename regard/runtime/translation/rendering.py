"""Writes a draft out in full: with its holds, its capitals and its escapes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from regard.runtime.text.holds import GAP, Hold
from regard.runtime.text.placing import Links, counterpart, place
from regard.runtime.text.traced import Span
from regard.runtime.translation.alignment import Side
from regard.runtime.translation.draft import Draft


@dataclass(frozen=True)
class Linked:
    source: Side
    target: Side
    links: Links


@dataclass(frozen=True)
class Rendered:
    text: str
    words: list[Span]
    """Where the target's words stand in `text`, if they were given."""


def render(draft: Draft, linked: Linked | None) -> Rendered:
    sentence, view = draft.prompt.sentence, draft.view.text
    # What each of the view's characters becomes, and what goes in before each.
    cells, before = list(view), defaultdict[int, list[str]](list)
    for start, end in _capitals(draft, linked):
        cells[start:end] = map(str.upper, view[start:end])
    if spellings := sentence.document.spellings:
        cells = [spellings.get(cell, cell) for cell in cells]
    gaps = (index for index, character in enumerate(view) if character == GAP)
    for hold, index in zip(draft.holds, gaps, strict=False):
        cells[index] = hold.text
    if linked is None:
        return Rendered("".join(cells), [])

    words, last = linked.target.words, 0
    for count, hold in place(draft.unplaced, linked.source.origins, linked.links):
        index, text = _insertion(hold, count, words, sentence.document.text)
        last = max(index, last)
        before[last].append(text)
        if hold.role == "space" and view[last : last + 1] == " ":
            cells[last] = ""
    pieces = [x for n, cell in enumerate([*cells, ""]) for x in ("".join(before[n]), cell)]
    ends = list(accumulate(map(len, pieces)))
    return Rendered("".join(pieces), [(ends[2 * start], ends[2 * end - 1]) for start, end in words])


def _capitals(draft: Draft, linked: Linked | None) -> Iterator[Span]:
    capitals, source = draft.prompt.capitals, draft.prompt.sentence.view
    if capitals.throughout:
        yield 0, len(draft.view.text)
    if linked:
        for span in capitals.stressed:
            first, last = counterpart(source.origin(span), linked.source.origins, linked.links)
            yield linked.target.words[first][0], linked.target.words[last - 1][1]


def _insertion(hold: Hold, count: int, words: Sequence[Span], source: str) -> tuple[int, str]:
    """Where a hold goes after `count` words, with the spaces that it had around it."""
    if hold.role == "space":  # it takes the place of the next space
        spaced = (n for n in range(max(count, 1), len(words)) if words[n - 1][1] < words[n][0])
        count = next(spaced, count)
    after_word = words[count - 1][1] if count else 0
    before_word = words[count][0] if count < len(words) else after_word
    if hold.role in ("open", "close", "space"):
        return before_word if hold.role == "open" else after_word, hold.text
    start, end = hold.span
    left, right = source[start - 1 : start].isspace(), source[end : end + 1].isspace()
    if hold.role == "word":  # it must not run into its new neighbours
        left, right = True, right or after_word < before_word or not count
    if not count:
        return 0, hold.text + " " * right
    if left and not right and after_word < before_word:
        return before_word, hold.text
    return after_word, " " * left + hold.text
