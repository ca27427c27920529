"""Reads Markdown's blocks with markdown-it: CommonMark, with GitHub's tables and footnotes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import regex
from markdown_it.common.utils import normalizeReference
from markdown_it.token import Token

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.formats import tags
from regard.runtime.text.formats.markdown_inline import PARSER, inline_marks
from regard.runtime.text.formats.plain import DEFINITION
from regard.runtime.text.formats.prose import separate
from regard.runtime.text.markup import Escape, Mark, Markup, in_order, only
from regard.runtime.text.traced import Span

_LINE_START = r"(?:\A|[\r\n])[ \t>]{0,80}"
_ESCAPE = Escape(
    regex.compile(
        rf"""[\\`*\[\]|~\r\n] | <(?!\s) | &(?=\#?\w++;) | !(?=\[) | (?<=\])[(:]
        | (?<![^\W_])_ | _(?![^\W_]) | \#(?=\#*+\s*+\Z)
        | [-+=>\#:](?<={_LINE_START}.) | [.)](?!\S)(?<={_LINE_START}\d{{1,9}}.)""",
        regex.VERBOSE,
    ),
    lambda each: " " if each.isspace() else "\\" + each,
)
_HTML_ESCAPE = tags.escape_with(r"\r\n")

_FRONT_MATTER = regex.compile(
    r"\ufeff?(?:(?P<fence>---|\+\+\+)[ \t]*+(?:\r\n?+|\n)(?![\r\n])(?s:.*?)"
    r"(?<=[\r\n])(?:(?P=fence)|\.\.\.)[ \t]*+(?![^\r\n]))?"
)
_LINE = regex.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")
# Lines that CommonMark takes for a paragraph's, but their authors and other dialects do not.
_NO_PROSE = regex.compile(
    rf"{DEFINITION}|:::|!!! |\?\?\?\+? |\[![A-Za-z]++\]$|\[TOC\]$|\{{%.*%\}}$"
)
_LABEL = regex.compile(r"(?m)\]\[([^\[\]\n^]++)\]|^ {0,3}\[([^\[\]\n^]++)\]:")
_UNDEFINED = {"href": "", "title": ""}


def read_markdown(text: str, target: str | None) -> Markup:
    markup = Markup(text, _ESCAPE, blank_lines=False)
    marks = list(only(_parts(markup), len(text)))
    markup.spellings = tags.spellings(text, marks)
    markup.apply(marks)
    separate(markup)
    return markup


def _parts(markup: Markup) -> Iterator[tuple[Span, list[Mark]]]:
    """Yield each stretch of human text, with its marks."""
    text = markup.text
    front = _FRONT_MATTER.match(text)
    lines = [
        each.span(1) for each in interruptible(_LINE.finditer(text, front.end() if front else 0))
    ]
    env: dict[str, Any] = {"references": {}}
    tokens: list[Token] = []
    PARSER.block.parse("\n".join(text[a:b] for a, b in lines), PARSER, env, tokens)
    # A fragment's references are defined elsewhere, and their ids must stay all the same.
    for label in interruptible(_LABEL.finditer(text)):
        env["references"].setdefault(normalizeReference(label[1] or label[2]), _UNDEFINED)

    read = 0
    for before, token in interruptible(pairwise([Token("", "", 0), *tokens])):
        if token.type not in ("inline", "html_block") or not token.map:
            continue
        own = lines[token.map[0] : token.map[1]]
        if before.tag in ("td", "th") and before.nesting == 1:
            cell = token.content.replace("|", "\\|")
            start = text.find(cell, max(read, own[0][0]), own[0][1]) if cell else -1
            runs = [[(start, start + len(cell))]] if start >= 0 else []
        else:
            runs = _runs(text, token, own)
        for run in runs:
            start, read = run[0][0], run[-1][1]
            content = _without_containers(text, run)
            if token.type == "inline":
                markup.escape_from(start, _ESCAPE)
                marks = inline_marks(content, env)
            else:
                markup.escape_from(start, _HTML_ESCAPE)
                marks = _html_marks(content)
            shifted = (x._replace(start=x.start + start, end=x.end + start) for x in marks)
            yield (start, read), list(in_order(shifted))


def _runs(text: str, token: Token, lines: list[Span]) -> list[list[Span]]:
    """Locate a block's lines in the text, in runs that no line of syntax parts."""
    runs: list[list[Span]] = [[]]
    in_math = False
    for content, line in interruptible(zip(token.content.split("\n"), lines, strict=False)):
        if not (content := content.strip(" \t")):
            continue
        start = text.rfind(content, *line)
        is_syntax = token.type == "inline" and bool(in_math or _NO_PROSE.match(content))
        if content == "$$":
            in_math, is_syntax = not in_math, True
        if start < 0 or is_syntax:
            runs.append([])
        else:
            runs[-1].append((start, start + len(content)))
    return list(filter(None, runs))


def _without_containers(text: str, run: list[Span]) -> str:
    """Join the lines, with spaces for their quote marks and indents so that offsets stay."""
    pieces = [text[slice(*run[0])]]
    for (_, end), line in interruptible(pairwise(run)):
        between = text[end : line[0]]
        trailing = len(between) - len(between.lstrip(" \t"))
        pieces += [(between[:trailing] + "\n").ljust(len(between)), text[slice(*line)]]
    return "".join(pieces)


def _html_marks(content: str) -> Iterator[Mark]:
    """Mark a block of HTML. It ends at a blank line, so its line breaks are protected."""
    for token, mark in tags.tokens(content):
        yield Mark(mark.start, mark.end, "space") if "\n" in (token["space"] or "") else mark
