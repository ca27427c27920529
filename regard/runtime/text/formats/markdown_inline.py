"""Finds the marks within a Markdown paragraph.

markdown-it's inline tokens have no offsets, so its rules are wrapped to note where each matched.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import regex
from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.formats import tags
from regard.runtime.text.markup import Mark

Rule = Callable[[StateInline, bool], bool]

# Common extensions: footnotes, attributes, templates, wiki links and mathematics.
_EXTENSION = regex.compile(
    r"""(?P<point> \[\^[^\s\[\]]{1,80}\] | \{:?\ ?[\#.][^{}\n]{1,200}\} )
    | \{\{[^{}\n]{1,300}\}\} | \{%[^{}\n]{1,300}%\} | \[\[[^\[\]\n]{1,80}\]\](?![(\[])
    | \$\$[^$]{1,2000}\$\$ | \$(?![\s\d{])[^$\n]{1,200}(?<!\s)\$(?!\w)""",
    regex.VERBOSE,
)
_HAS_WORDS = regex.compile(r"(?!`[^`]*+`\Z)\P{L}*+\p{L}")


class _Match(NamedTuple):
    rule: str
    start: int
    end: int
    tokens: list[Token]
    """These are the tokens of a run of emphasis marks, typed once all runs are known."""
    label_end: int


def inline_marks(content: str, env: dict[str, Any]) -> Iterator[Mark]:
    """Yield the marks of a paragraph, a heading or a table's cell, in no order."""
    matches: list[_Match] = []
    root: list[Token] = []
    PARSER.inline.parse(content, PARSER, env | {"matches": matches, "root": root}, root)
    read = 0  # past the last element that is kept whole
    for match in interruptible(sorted(matches, key=lambda match: match.start)):
        if match.start >= read:
            marks = list(_marks(content, match))
            yield from marks
            if match.rule == "html_inline":
                read = marks[0].end


def _marks(content: str, match: _Match) -> Iterator[Mark]:
    rule, start, end = match.rule, match.start, match.end
    source = content[start:end]
    if rule in ("emphasis", "strikethrough"):
        yield from _emphasis(match)
    elif rule in ("link", "image"):
        yield from _link(content, match)
    elif rule in ("newline", "escape") and "\n" in source:
        is_hard = rule == "escape" or content[max(start - 2, 0) : start] == "  "
        while start and content[start - 1] in " \t":
            start -= 1
        yield Mark(
            start, end, None if is_hard and not content[end : end + 1].islower() else "space"
        )
    elif rule == "escape":
        if len(source) == 2 and source.isascii() and not (source[1].isalnum() or source[1] == " "):
            yield Mark(start, end, shown=source[1])
    elif rule == "entity":
        yield tags.read_entity(source, (start, end))
    elif rule == "html_inline" and (token := tags.TOKEN.match(content, start)):
        yield tags.read_token(content, token)
    elif rule == "extension" and (found := _EXTENSION.match(source)) and found["point"]:
        yield Mark(start, end, "point")
    elif source.strip("`"):  # backticks with no partner are text
        yield Mark(start, end, "word")


def _emphasis(match: _Match) -> Iterator[Mark]:
    width = 1 if match.rule == "emphasis" else 2
    # An odd tilde is a token of its own, before the pairs.
    offset = match.end - width * len(match.tokens)
    for index, token in enumerate(interruptible(match.tokens)):
        start, size = offset + width * index, len(token.markup)
        if token.nesting == 1:  # of the two marks in **, the inner one has the token
            yield Mark(start + width - size, start + width, "open", token.markup)
        elif token.nesting == -1:
            yield Mark(start, start + size, "close", token.markup)


def _link(content: str, match: _Match) -> Iterator[Mark]:
    name, first = ("a", match.start + 1) if match.rule == "link" else ("img", match.start + 2)
    label, tail = content[first : match.label_end], content[match.label_end : match.end]
    if not _HAS_WORDS.match(label):
        yield Mark(match.start, match.end, "word")
        return
    yield Mark(match.start, first, "open", name)
    # Where the words are also the reference's id, the id has to be written out.
    spelled = f"][{' '.join(label.split())}]" if tail in ("]", "][]") else None
    yield Mark(match.label_end, match.end, "close", name, text=spelled)


def _extension(state: StateInline, silent: bool) -> bool:
    stop_if_abandoned()
    if not (found := _EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("text", "", 0)
    state.pos = found.end()
    return True


def _noting(name: str, rule: Rule) -> Rule:
    def noted(state: StateInline, silent: bool) -> bool:
        start, delimiters = state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        if not silent and state.tokens is state.env["root"]:  # a picture's text is parsed apart
            tokens = [state.tokens[each.token] for each in state.delimiters[delimiters:]]
            label_end = 0
            if name in ("link", "image"):
                bracket = start + 1 if name == "image" else start
                label_end = state.md.helpers.parseLinkLabel(state, bracket)
            state.env["matches"].append(_Match(name, start, state.pos, tokens, label_end))
        return True

    return noted


def _never_matches(*_: object) -> bool:
    stop_if_abandoned()
    return False


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """Accept a link of any scheme, since nothing is rendered and its target must stay."""
        return True


def _parser() -> MarkdownIt:
    parser = _Parser("commonmark").enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False).disable("footnote_ref")
    parser.block.ruler.before("table", "cancellation", _never_matches)
    rules: dict[str, Rule] = {
        "newline": rules_inline.newline,
        "escape": rules_inline.escape,
        "backticks": rules_inline.backtick,
        "strikethrough": rules_inline.strikethrough.tokenize,
        "emphasis": rules_inline.emphasis.tokenize,
        "link": rules_inline.link,
        "image": rules_inline.image,
        "autolink": rules_inline.autolink,
        "html_inline": rules_inline.html_inline,
        "entity": rules_inline.entity,
    }
    for name, rule in rules.items():
        parser.inline.ruler.at(name, _noting(name, rule))
    parser.inline.ruler.after("text", "extension", _noting("extension", _extension))
    return parser


PARSER = _parser()
