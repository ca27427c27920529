"""Reads plain text, with the marks that people type in it: emphasis, quotes, links and tags."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.formats.prose import LEADING_WORDS, LITERAL, separate, without_literals
from regard.runtime.text.formats.tags import BLOCKS, KEPT_WORDS
from regard.runtime.text.markup import Mark, Markup, in_order

# Lines of this width were broken by a program. A shorter one needs more signs that it goes on.
WRAPPED_WIDTHS = range(30, 101)

_HEADER = regex.compile(
    r"""\ufeff?(?:
        (?P<fence>---|\+\+\+)[ \t]*+\r?\n(?=[\w-]++\ ?[:=])(?s:.*?)\n(?P=fence)[ \t]*+(?=\r?\n|\Z)
        | WEBVTT\b[^\n]*+(?:\n[\w-]++[:=][^\n]*+)*+
    )""",
    regex.VERBOSE,
)
DEFINITION = r"""\[[^\[\]\n^][^\[\]\n]*+\]:[ \t]*+\S++(?:[ \t]++["'(][^\n]*+|[ \t\r]*+$)"""
_LAYOUT = regex.compile(
    rf"""(?m)
    ^[\d:.,]++\ -->\ [\d:.,]++[^\r\n]*+                          # a subtitle's times and settings
    | ^\ {{0,3}}(?=\[[^\]\n]*+\]:[ \t]*+[^\s./\#]*+[./\#]++\w){DEFINITION}
    | ^\[(?=\p{{L}}++(?:\ \p{{L}}++)++\]\r?$)                    # [door slams]
    | \](?=\r?$)(?<=^\[\p{{L}}++(?:\ \p{{L}}++)++\])
    """,
    regex.VERBOSE,
)
_PARAGRAPH = regex.compile(r"(?:[^\r\n\f]++\r?\n?)++")
_PROSE = regex.compile(r"(?s)\P{L}*+\p{Lu}.*\p{STerm}")
_LINE = regex.compile(r"(?P<quote>(?: *+>)*+) *+(?P<words>[^\r\n]*?) ?(?:\r?\n|\r|\Z)")
_IN_LOWER_CASE = regex.compile(r"(?![a-z][.)] )\p{Ll}++(?:[\s,.!?'\u2019-]|\Z)")
_UNFINISHED = regex.compile(rf"(?r) (?=\p{{Ll}}|I\Z){LEADING_WORDS}\Z")
_WORD_FIRST = regex.compile(r"(?!\w{1,3}[.)] |\w++:)[\p{L}\p{Sc}\d]")
_CLAUSE = regex.compile(r"\S++ \S|.*\p{STerm}")

_CANDIDATE = regex.compile(r"[*_~<\[\\]")
_CODE = regex.compile(r"(?m)^[ \t]*+```[^\f]*?^[ \t]*+```|`[^`\n]{1,300}`")
_TAG = regex.compile(
    r"<(?P<closing>/)?(?P<name>\d{1,3}|[a-zA-Z][\w-]*+)(?:\s[\w:-]++=[^<>\n]{0,500})?>|\n"
)
# A subtitle's override or voice, or a terminal's colour.
_OVERRIDE = regex.compile(r"\{\\[^{}\n]*+\}|<v(?:\.[\w.-]++)? [^<>\n]{1,80}>|\x1b\[[\d;]*+m")
_HARD_BREAK = regex.compile(r" ?\\N(?:(?<![\p{STerm}:] ?\\N)(?P<runs_on> ?(?=\p{Ll}|I\b))| ?)")
_LINK = regex.compile(
    r"(?P<open>!?\[)[^\[\]\n]++(?P<close>\](?:\[[^\[\]\n]*+\]"
    r"""|\((?:[^\s()]|\([^\s()]*+\))++(?: "[^"\n]*+")?\)))"""
)
_EMPHASIS = regex.compile(r"\*++|_++|~~++|\n")
_OPENS = regex.compile(rf"(?<![\w\\{LITERAL}])[*_~]{{1,6}}+[^\s.,;:)]")


def read_text(text: str, target: str | None) -> Markup:
    markup = Markup(text)
    if header := _HEADER.match(text):
        markup.apply([Mark(*header.span())])
    read_typed(markup)
    return markup


def read_typed(markup: Markup) -> None:
    """Mark a view that is plain text by now, as a message is once its escapes are read."""
    markup.apply(Mark(*found.span()) for found in _LAYOUT.finditer(markup.view.text))
    markup.apply(_wraps(markup.view.text))
    view = markup.view.text
    if _CANDIDATE.search(view):
        view = _CODE.sub(lambda code: LITERAL * len(code[0]), view)
        overrides = (
            Mark(*each.span(), "point") for each in interruptible(_OVERRIDE.finditer(view))
        )
        markup.apply(in_order([*overrides, *_tags(view), *_links(view)]))
        masked = without_literals(markup.view.text)
        markup.apply(in_order([*_hard_breaks(masked), *_emphasis(masked)]))
    separate(markup)


def _wraps(view: str) -> Iterator[Mark]:
    """Mark the line breaks within sentences, each with the quote marks of the line after it."""
    for paragraph in interruptible(_PARAGRAPH.finditer(view)) if "\n" in view else ():
        if not _PROSE.match(paragraph[0]):
            continue
        for line, following in interruptible(pairwise(_LINE.finditer(view, *paragraph.span()))):
            same_depth = line["quote"].count(">") == following["quote"].count(">")
            if same_depth and _runs_on(line["words"], following["words"]):
                yield Mark(line.end("words"), following.start("words"), "space")


def _runs_on(line: str, following: str) -> bool:
    if "\t" in line or len(line) >= WRAPPED_WIDTHS.stop or line.startswith(("#", "|")):
        return False
    if _UNFINISHED.search(line):
        return bool(_WORD_FIRST.match(following))
    if not _IN_LOWER_CASE.match(following):
        return False
    if len(line) in WRAPPED_WIDTHS:
        return line[-1].isalnum() or line[-1] == ","
    return " " in line and line[-1].isalpha() and bool(_CLAUSE.match(following))


def _tags(view: str) -> Iterator[Mark]:
    """Mark pairs of tags, as in HTML or i18next. One with no partner is protected as a word."""
    opened = defaultdict[str, list[regex.Match[str]]](list)
    for tag in interruptible(_TAG.finditer(view)):
        name = tag["name"]
        if not name:
            opened.clear()
        elif not tag["closing"]:
            opened[name].append(tag)
        elif opened[name]:
            start = opened[name].pop()
            if name in KEPT_WORDS or start.end() == tag.start():
                yield Mark(start.start(), tag.end(), "word")
            elif name in BLOCKS:
                yield from (Mark(*start.span()), Mark(*tag.span()))
            else:
                yield from (Mark(*start.span(), "open", name), Mark(*tag.span(), "close", name))


def _links(view: str) -> Iterator[Mark]:
    for link in interruptible(_LINK.finditer(view)):
        if not view[link.start() - 1 : link.start()].isalnum():  # or it is an index, as in a[i][j]
            yield Mark(*link.span("open"), "open", "a")
            yield Mark(*link.span("close"), "close", "a")


def _hard_breaks(view: str) -> Iterator[Mark]:
    for found in interruptible(_HARD_BREAK.finditer(view)):
        yield Mark(*found.span(), None if found["runs_on"] is None else "space")


def _emphasis(view: str) -> Iterator[Mark]:
    """Mark pairs of emphasis signs around words, but none within a word or between spaces."""
    opened: dict[str, regex.Match[str]] = {}
    for run in interruptible(_EMPHASIS.finditer(view)):
        (start, end), name = run.span(), run[0]
        if name == "\n":
            opened.clear()
        elif name in opened and not (view[start - 1].isspace() or view[end : end + 1].isalnum()):
            yield Mark(*opened.pop(name).span(), "open", name)
            yield Mark(start, end, "close", name)
        elif len(name) <= 3 and _OPENS.match(view, start):
            opened[name] = run
