"""Puts tags and other protected spans back among a translation's words, where attention points.

`links` is [target words, source words]: how much each target word drew on each source word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.protection import ProtectedSpan
from regard.runtime.text.traced import Span

Links = NDArray[Any]

# A word that the translation adds, such as an article, draws on its neighbour by less than this.
WEAK_GAIN = 0.08


@dataclass(eq=False)
class _Node:
    """Represents an element and its children or, with no `close`, a lone protected span."""

    protected: ProtectedSpan
    close: ProtectedSpan | None = None
    children: list["_Node"] = field(default_factory=list)
    need: int = 0
    """It needs this many words for no element within it to be empty."""
    size: int = 0
    """It has this many words in the source."""


def place(
    protected: Sequence[ProtectedSpan], source: Sequence[Span], links: Links, marks: Sequence[bool]
) -> list[tuple[int, ProtectedSpan]]:
    """List the protected spans in their new order, each with the count of words before it.

    Elements may change places with their words, and stay nested as they were. `marks` says which
    of the target's words are punctuation, which is not enough to fill an element.
    """
    spans = np.array(source).reshape(-1, 2)
    return list(_place(_nest(protected, spans), spans, links, np.array(marks, bool)))


def nearest_gap(span: Span, source: Sequence[Span], links: Links, gaps: Sequence[int]) -> int:
    """Pick the gap between target words that best matches a gap in the source."""
    return gaps[int(_cuts(span, np.array(source).reshape(-1, 2), links)[list(gaps)].argmax())]


def counterpart(span: Span, source: Sequence[Span], links: Links) -> Span:
    """Find the target words that translate those in a span: one for one, or else a run."""
    gains = _gains(span, np.array(source).reshape(-1, 2), links)
    if span in source:
        return int(gains.argmax()), int(gains.argmax()) + 1
    everywhere = np.ones(len(links), bool)
    return _best_free_run(gains, everywhere, ~everywhere, (1, len(links), len(links)))


def _nest(protected_spans: Sequence[ProtectedSpan], source: NDArray[Any]) -> list[_Node]:
    """Pair tags into a tree. A tag whose partner lies outside the sentence stands alone."""
    nodes: list[_Node] = []
    opened: list[int] = []
    for protected in interruptible(protected_spans):
        innermost = nodes[opened[-1]].protected.name if opened else None
        if protected.role == "close" and protected.name == innermost:
            index = opened.pop()
            first, children = nodes[index].protected, nodes[index + 1 :]
            size = int(_inside((first.span[1], protected.span[0]), source).sum())
            need = max(min(size, 1), sum(child.need for child in children))
            nodes[index:] = [_Node(first, protected, children, need, size)]
        else:
            if protected.role == "open":
                opened.append(len(nodes))
            nodes.append(_Node(protected))
    return nodes


def _place(
    nodes: Sequence[_Node], source: NDArray[Any], links: Links, marks: NDArray[Any]
) -> Iterator[tuple[int, ProtectedSpan]]:
    """Position every node. It uses a stack, since markup may nest deeper than Python can."""
    pending: list[tuple[Span, _Node] | tuple[int, ProtectedSpan]] = []
    pending += _assign_runs(nodes, (0, len(links)), source, links, marks)[::-1]
    while pending:
        stop_if_abandoned()
        match pending.pop():
            case (int(start), int(end)), _Node(protected, close, children):
                yield start, protected
                if close:
                    pending.append((end, close))
                    pending += _assign_runs(children, (start, end), source, links, marks)[::-1]
            case int(end), ProtectedSpan() as close:
                yield end, close


def _assign_runs(
    nodes: Sequence[_Node], room: Span, source: NDArray[Any], links: Links, marks: NDArray[Any]
) -> list[tuple[Span, _Node]]:
    """Give siblings runs of target words that do not overlap, the surest element first."""
    gains = {
        node: _gains((node.protected.span[1], node.close.span[0]), source, links)
        for node in interruptible(nodes)
        if node.close and node.need
    }
    runs: dict[_Node, Span] = {}
    free = np.zeros(len(links), bool)
    free[slice(*room)] = True
    owed = sum(node.need for node in gains)
    for node in interruptible(sorted(gains, key=lambda node: -gains[node].max(initial=0))):
        owed -= node.need
        if (free & ~marks).any():
            spare = int((free & ~marks).sum()) - owed
            runs[node] = _best_free_run(
                gains[node], free, marks, (node.need, node.size, max(spare, 1))
            )
            free[slice(*runs[node])] = False

    allowed = np.zeros(len(links) + 1, bool)
    allowed[room[0] : room[1] + 1] = True
    for start, end in runs.values():
        allowed[start + 1 : end] = False
    for node in interruptible(nodes):
        if node not in runs:
            scores = _cuts(node.protected.span, source, links)
            if node.protected.role in ("open", "close"):  # its element goes on in another sentence
                scores[-1 if node.protected.role == "open" else 0] -= 2 * len(links) + 2
            cut = int(np.where(allowed, scores, -np.inf).argmax())
            runs[node], allowed[:cut] = (cut, cut), False  # these keep their order
    return sorted(((runs[node], node) for node in nodes), key=lambda entry: entry[0])


def _best_free_run(
    gains: NDArray[Any], free: NDArray[Any], marks: NDArray[Any], lengths: tuple[int, int, int]
) -> Span:
    """Find the run of free words with the largest sum, given its fewest, usual and most words."""
    fewest, usual, most = lengths
    sums, words, taken = (np.concatenate([[0], each.cumsum()]) for each in (gains, ~marks, ~free))
    # [start, end]
    counts = words - words[:, None]
    possible = (taken == taken[:, None]) & (counts >= 1) & (counts <= most)
    enough = possible & (counts >= fewest)
    totals = np.where(enough if enough.any() else possible, sums - sums[:, None], -np.inf)
    start, end = divmod(int(totals.argmax()), len(sums))
    while counts[start, end] > max(fewest, usual) and (marks[start] or gains[start] < WEAK_GAIN):
        start += 1
    return start, end


def _inside(span: Span, source: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((source[:, 0] < span[1]) & (span[0] < source[:, 1]) & (span[0] < span[1]))


def _gains(span: Span, source: NDArray[Any], links: Links) -> NDArray[Any]:
    """Score how much more each target word drew on a word in the span than on any outside."""
    inside = _inside(span, source)
    if not inside.any():
        return np.zeros(len(links))
    return np.asarray(links[:, inside].max(1) - links[:, ~inside].max(1, initial=0))


def _cuts(span: Span, source: NDArray[Any], links: Links) -> NDArray[Any]:
    """Score how well each gap between target words matches this gap in the source."""
    before = int((source[:, 1] <= span[0]).sum())
    after = int((source[:, 0] < span[1]).sum())
    sides = links[:, :before].sum(1) - links[:, after:].sum(1)
    scores = np.concatenate([[0], sides.cumsum()])
    scores[1:] += links[:, before - 1 : before].sum(1)
    scores[:-1] += links[:, after : after + 1].sum(1)
    return scores
