"""Progress and names, as a terminal should show them."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import rich.console
import rich.markup
import rich.progress

Item = TypeVar("Item")


@contextlib.contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with how much is done."""
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(rich.markup.escape(description), total=total)
        yield lambda done: bar.update(task, completed=done)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    with progress_bar(description, total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)


def printable(name: object) -> str:
    """A name with control characters is shown escaped, so that a terminal obeys none of them."""
    return str(name) if str(name).isprintable() else repr(str(name))
