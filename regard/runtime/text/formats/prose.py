"""Finds where a sentence ends with no full stop, in any format: at a label, column or emoji."""

from collections.abc import Iterator

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.markup import BREAK, Mark, Markup, in_order
from regard.runtime.text.protection import ProtectedSpan, find_literals

# English words that no sentence ends with.
LEADING_WORDS = (
    r"(?i:an?|the|of|and|or|but|with|from|to|in|at|for|by|my|your|our|their|than|i|we|they)"
)
LITERAL = "\ue000"

_PIPE = regex.compile(r"(?<= )\|(?= )")
_ROW = regex.compile(r"(?m)^[ \t]*+\|[^\n]*+")
_EMOJI = r"[\p{Emoji_Presentation}\p{Emoji_Modifier}]|\p{Extended_Pictographic}\ufe0f"
_PARTING_EMOJI = regex.compile(
    rf"(?={_EMOJI})(?<=[\p{{L}}\d] ?)(?<!\b{LEADING_WORDS} ?)(?:{_EMOJI}|[\u200d\ufe0f ]){{1,64}}+"
    r"(?=\p{Lu}\p{Ll}*+(?:['\u2019,!?]| \p{Ll}| I\b))"
)
_MENU_ITEMS = {"a", "img", "label"}
_BETWEEN_ITEMS = regex.compile(r"[\s|·•/]*+")
_TWO_WORDS = regex.compile(r"[\p{Ll}\d:]\p{Lu}")
_INITIAL = regex.compile(r"(?<!\p{L})\p{L}\p{Ll}")
_WORD = regex.compile(r"\w")


def separate(markup: Markup) -> None:
    """End a sentence wherever one text only stands beside another."""
    if places := sorted(set(_between_elements(markup))):
        markup.view = markup.view.insert(places, BREAK)
    view = markup.view.text
    marks = [Mark(*found.span()) for found in interruptible(_PARTING_EMOJI.finditer(view))]
    markup.apply(in_order([*marks, *_pipes(view)]))


def without_literals(view: str) -> str:
    """Mask a view's code and addresses, so that nothing in them passes for a mark."""
    pieces, read = [], 0
    for (start, end), role, _ in interruptible(find_literals(view)):
        if role != "symbol" and BREAK not in view[start:end]:
            pieces += [view[read:start], LITERAL * (end - start)]
            read = end
    return "".join(pieces) + view[read:]


def _pipes(view: str) -> Iterator[Mark]:
    if "|" not in view:
        return
    view = without_literals(view)
    for found in interruptible(_PIPE.finditer(view)):
        yield Mark(*found.span())
    for row in interruptible(_ROW.finditer(view)):
        for found in interruptible(regex.finditer(r"(?<!\\)\|", row[0])):
            yield Mark(row.start() + found.start(), row.start() + found.end())


def _between_elements(markup: Markup) -> Iterator[int]:
    """Find the places in the view where an element's text does not continue the text before."""
    view = markup.view.text
    previous: ProtectedSpan | None = None
    read = depth = 0
    loose = False  # whether the line has words outside its elements
    for protected in interruptible(markup.protected_spans):
        if protected.role not in ("open", "close"):
            continue
        place = markup.view.index(protected.span[0])
        between = view[read:place]
        if "\n" in between:
            depth, loose = 0, False
        loose = loose or (not depth and bool(_WORD.search(between.rpartition("\n")[2])))
        if 0 < place < len(view):
            around = view[place - 1 : place + 1]
            if _TWO_WORDS.match(around):
                yield place
            elif previous and (previous.role, protected.role) == ("close", "open"):
                in_menu = protected.name == previous.name and protected.name in _MENU_ITEMS
                if between:
                    is_label = not loose and view[place].isupper()
                    if (in_menu or is_label) and _BETWEEN_ITEMS.fullmatch(between):
                        yield place
                elif in_menu or not (" " in around or _INITIAL.match(view, place - 1)):
                    yield place
        depth = depth + 1 if protected.role == "open" else max(depth - 1, 0)
        previous, read = protected, place
