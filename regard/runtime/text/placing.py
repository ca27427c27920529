"""Puts tags and other holds back among a translation's words, where attention points.

`links` is [target words, source words]: how much each target word drew on each source word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.holds import Hold
from regard.runtime.text.traced import Span

Links = NDArray[Any]


@dataclass(eq=False)
class _Node:
    """An element with what it holds, or, with no `close`, a hold that stands alone."""

    hold: Hold
    close: Hold | None = None
    children: list["_Node"] = field(default_factory=list)


def place(holds: Sequence[Hold], source: Sequence[Span], links: Links) -> list[tuple[int, Hold]]:
    """Each hold, in its new order, with the number of target words before it.

    Elements may change places with their words, and stay nested as they were.
    """
    return list(_place(_nest(holds), (0, len(links)), np.array(source).reshape(-1, 2), links))


def counterpart(span: Span, source: Sequence[Span], links: Links) -> Span:
    """The target words that translate those in a span: one for one, or else a run."""
    gains = _gains(span, np.array(source).reshape(-1, 2), links)
    if span in source:
        return int(gains.argmax()), int(gains.argmax()) + 1
    return _best_run(gains, (0, len(links)))[1]


def _nest(holds: Sequence[Hold]) -> list[_Node]:
    """A tag whose partner lies outside the sentence stands alone."""
    nodes: list[_Node] = []
    opened: list[int] = []
    for hold in holds:
        if hold.role == "close" and opened and nodes[opened[-1]].hold.name == hold.name:
            index = opened.pop()
            nodes[index:] = [_Node(nodes[index].hold, hold, nodes[index + 1 :])]
        else:
            opened += [len(nodes)] * (hold.role == "open")
            nodes.append(_Node(hold))
    return nodes


def _place(
    nodes: Sequence[_Node], room: Span, source: NDArray[Any], links: Links
) -> Iterator[tuple[int, Hold]]:
    """Without recursion, since users' markup may nest deeper than Python does."""
    pending: list[tuple[Span, _Node] | tuple[int, Hold]] = [*_seat(nodes, room, source, links)]
    pending.reverse()
    while pending:
        stop_if_abandoned()
        match pending.pop():
            case (int(start), int(end)), _Node(hold, close, children):
                yield start, hold
                if close:
                    pending += [(end, close), *_seat(children, (start, end), source, links)[::-1]]
            case int(end), Hold() as close:
                yield end, close


def _seat(
    nodes: Sequence[_Node], room: Span, source: NDArray[Any], links: Links
) -> list[tuple[Span, _Node]]:
    """Give siblings runs of target words that do not overlap, the surest element first."""
    gains = {
        node: _gains((node.hold.span[1], node.close.span[0]), source, links)
        for node in interruptible(nodes)
        if node.close
    }
    seats: dict[_Node, Span] = {}
    free = [room] if room[0] < room[1] else []
    for node in sorted(gains, key=lambda node: -gains[node].max(initial=0)):
        if free and gains[node].any():
            (_, seats[node]), taken = max((_best_run(gains[node], each), each) for each in free)
            free.remove(taken)
            rest = (taken[0], seats[node][0]), (seats[node][1], taken[1])
            free += [(start, end) for start, end in rest if start < end]

    allowed = np.zeros(len(links) + 1, bool)
    allowed[room[0] : room[1] + 1] = True
    for start, end in seats.values():
        allowed[start + 1 : end] = False
    for node in interruptible(nodes):
        if node not in seats:
            cut = int(np.where(allowed, _cuts(node.hold.span, source, links), -np.inf).argmax())
            seats[node], allowed[:cut] = (cut, cut), False  # these keep their order
    return sorted(((seats[node], node) for node in nodes), key=lambda seat: seat[0])


def _gains(span: Span, source: NDArray[Any], links: Links) -> NDArray[Any]:
    """Positive for the target words that drew more on a word in the span than on any outside."""
    inside = (source[:, 0] < span[1]) & (span[0] < source[:, 1]) & (span[0] < span[1])
    if not inside.any():
        return np.zeros(len(links))
    return np.asarray(links[:, inside].max(1) - links[:, ~inside].max(1, initial=0))


def _best_run(gains: NDArray[Any], room: Span) -> tuple[float, Span]:
    """The run of at least one word with the largest sum."""
    sums = np.concatenate([[0], gains[slice(*room)].cumsum()])
    totals = sums[1:] - np.minimum.accumulate(sums[:-1])
    end = int(totals.argmax()) + 1
    return float(totals[end - 1]), (room[0] + int(sums[:end].argmin()), room[0] + end)


def _cuts(span: Span, source: NDArray[Any], links: Links) -> NDArray[Any]:
    """For each gap between target words, how well it stands for this gap in the source."""
    before = int((source[:, 1] <= span[0]).sum())
    after = int((source[:, 0] < span[1]).sum())
    sides = links[:, :before].sum(1) - links[:, after:].sum(1)
    scores = np.concatenate([[0], sides.cumsum()])
    scores[1:] += links[:, before - 1 : before].sum(1)
    scores[:-1] += links[:, after : after + 1].sum(1)
    return scores
