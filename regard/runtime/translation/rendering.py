"""Writes a draft out in full: with its protected spans, its capitals and its escapes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.document import Sentence
from regard.runtime.text.placing import Links, counterpart, nearest_gap, place
from regard.runtime.text.protection import GAP, IN_VIEW, ProtectedSpan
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
    """The target's words have these spans in `text`, if they were given."""


class _Piece(NamedTuple):
    text: str
    is_new: bool = False
    """New text has yet to be escaped. Protected spans are in the file's syntax already."""


def render(draft: Draft, linked: Linked | None) -> Rendered:
    sentence, view = draft.prompt.sentence, draft.view.text
    # What each of the view's characters becomes, and what goes in before each.
    letters, before = list(view), defaultdict[int, list[_Piece]](list)
    for start, end in _capitals(draft, linked):
        letters[start:end] = map(str.upper, view[start:end])
    cells = _cells(letters, draft.protected_spans, sentence)
    if linked is None:
        return Rendered("".join(_escaped(cells, sentence)), [])

    words, links = linked.target.words, _with_copies(draft, linked)
    spaces = [protected for protected in draft.unplaced if protected.role == "space"]
    others = [protected for protected in draft.unplaced if protected.role != "space"]
    marks = [not (view[start].isalnum() or view[start] == GAP) for start, _ in words]
    previous, last = None, 0
    for count, protected in place(others, linked.source.origins, links, marks):
        index, left, right = _insertion(protected, count, words, sentence.document.text)
        last = max(index, last)
        if previous and (previous[0], previous[1].role, protected.role) == (count, "open", "close"):
            # The translation has fewer words than elements, so this one keeps its own.
            own = _source_text((previous[1].span[1], protected.span[0]), sentence).replace(GAP, "")
            before[last] += _cells(own, [], sentence)
            left, right = "", (" " if own and count < len(words) else "")
        if protected.role == "open" and not before[last] and count == len(words) > 0:
            left = " "
        before[last] += [_Piece(left), *_written(protected, sentence), _Piece(right)]
        previous = count, protected

    # A line break takes the place of a space or, in a script with none, parts two words.
    gaps = [n for n in range(1, len(words)) if view[words[n - 1][1]] == " "]
    gaps = gaps or [n for n in range(1, len(words)) if not (marks[n] or before[words[n][0]])]
    for protected in interruptible(spaces):
        if gaps:
            gaps.remove(count := nearest_gap(protected.span, linked.source.origins, links, gaps))
            index = words[count - 1][1]
            before[index].append(_Piece(protected.text))
            if view[index] == " ":
                cells[index] = _Piece("")
        elif sentence.document.markup.blank_lines or not {"\r", "\n"} & set(protected.text):
            before[len(view)].append(_Piece(protected.text))

    pieces, places = list[_Piece](), []
    for index, cell in enumerate([*cells, _Piece("")]):
        pieces += [*before[index], cell]
        places.append(len(pieces))
    texts = _escaped(pieces, sentence)
    ends = list(accumulate(map(len, texts), initial=0))
    spans = [(ends[places[start] - 1], ends[places[end - 1]]) for start, end in words]
    return Rendered("".join(texts), spans)


def _cells(
    letters: Iterable[str], protected_spans: Iterable[ProtectedSpan], sentence: Sentence
) -> list[_Piece]:
    """Make a piece for each character of a view, with its protected spans in its gaps."""
    spellings = sentence.document.markup.spellings
    texts = (protected.text for protected in protected_spans)
    return [
        _Piece(next(texts, GAP))
        if letter == GAP
        else _Piece(spellings.get(letter, letter), letter not in spellings)
        for letter in letters
    ]


def _written(protected: ProtectedSpan, sentence: Sentence) -> list[_Piece]:
    """Write a protected span. Text between several that were lost together gets its escapes."""
    if protected.role == "word":
        start, end = protected.span
        in_view = (each for each in sentence.protected_spans if each.role in IN_VIEW)
        own = [each for each in in_view if start <= each.span[0] < end]
        if len(own) > 1:
            return _cells(_source_text(protected.span, sentence), own, sentence)
    return [_Piece(protected.text)]


def _source_text(span: Span, sentence: Sentence) -> str:
    view = sentence.view
    return view.text[view.index(span[0]) : view.index(span[1])]


def _escaped(pieces: Sequence[_Piece], sentence: Sentence) -> list[str]:
    """Escape the new pieces. Escapes depend on context, so they are found in the joined text."""
    texts = [piece.text for piece in pieces]
    if escape := sentence.document.markup.escape_at(sentence.span[0]):
        ends = list(accumulate(map(len, texts)))
        for found in escape.pattern.finditer("".join(texts)):
            index = bisect_right(ends, found.start())
            if pieces[index].is_new:
                texts[index] = escape.spell(found[0])
    return texts


def _with_copies(draft: Draft, linked: Linked) -> Links:
    """Link each protected span that the model carried over to its source, and nothing else."""
    links, view = linked.links.copy(), draft.view.text
    columns = {start: column for column, (start, _) in enumerate(linked.source.origins)}
    rows = (row for row, (start, _) in enumerate(linked.target.words) if view[start] == GAP)
    for row, protected in zip(rows, draft.protected_spans, strict=False):
        if (column := columns.get(protected.span[0])) is not None:
            links[row], links[:, column] = 0, 0
            links[row, column] = 1
    return links


def _capitals(draft: Draft, linked: Linked | None) -> Iterator[Span]:
    capitals, source = draft.prompt.capitals, draft.prompt.sentence.view
    if capitals.all_caps:
        yield 0, len(draft.view.text)
    if linked:
        for span in capitals.emphasized:
            first, last = counterpart(source.origin(span), linked.source.origins, linked.links)
            yield linked.target.words[first][0], linked.target.words[last - 1][1]


def _insertion(
    protected: ProtectedSpan, count: int, words: Sequence[Span], source: str
) -> tuple[int, str, str]:
    """Return where a protected span goes after `count` words, and the spaces on its two sides."""
    after_word = words[count - 1][1] if count else 0
    before_word = words[count][0] if count < len(words) else after_word
    if protected.role in ("open", "close"):
        return before_word if protected.role == "open" else after_word, "", ""
    start, end = protected.span
    left, right = source[start - 1 : start].isspace(), source[end : end + 1].isspace()
    if protected.role == "word":  # it must not run into its new neighbours
        left, right = True, right or after_word < before_word or not count
    if not count:
        return 0, "", " " if right else ""
    if left and not right and after_word < before_word:
        return before_word, "", ""
    return after_word, " " if left else "", ""
