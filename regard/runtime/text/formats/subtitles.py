"""Reads SubRip and WebVTT. Each cue is translated by itself, so its words keep their time."""

from collections.abc import Iterator
from itertools import pairwise

import regex

from regard.errors import InputError
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.formats import tags
from regard.runtime.text.formats.plain import read_typed
from regard.runtime.text.markup import Escape, Mark, Markup, line_number, only
from regard.runtime.text.traced import Span

# SubRip has no escapes, so what would start a time code or a tag gets a character that looks alike.
_LOOKALIKES = {">": "\u203a", "<": "\u2039", "{": "(", "}": ")"}
_SRT_ESCAPE = Escape(
    regex.compile(r"(?<=--|\A-?)>|<(?=[/a-zA-Z])|[{}\r\n]"), lambda each: _LOOKALIKES.get(each, " ")
)
_VTT_ESCAPE = tags.escape_with(r"\r\n")

_LINE = regex.compile(r"(?!\Z)(?P<content>[^\r\n]*+)(?:\r\n?|\n)?")
_TIME = r"\d++:\d{1,2}(?::\d{1,2})?(?:[.,:]\d{1,3})?"
_TIMING = regex.compile(rf"\ufeff?\s*+{_TIME}\s*+-->\s*+{_TIME}(?!\S)")
_SIGNATURE = regex.compile(r"\ufeff?WEBVTT(?!\S)")
_NO_CUE = regex.compile(r"(?:\ufeff?WEBVTT|NOTE|STYLE|REGION)(?!\S)")
_IN_CUE = regex.compile(
    r"""
    (?P<ruby> <rt>[^<\r\n]*+</rt> )
    | <(?P<closing>/)?(?P<name>[a-zA-Z]++)[^<>\r\n]*+>
    | <\d[\d:.]*+> | \{(?:\\|[a-zA-Z]:)[^{}\r\n]*+\}      # a time, or an override tag
    | (?P<entity> &\#?\w{1,32}; ) | (?P<space> \\h | \\n )
    """,
    regex.VERBOSE,
)
# In the view, where tags are gone: a line that runs on, a change of speaker, a sound in brackets.
_WRAP = regex.compile(
    r"(?<=[^\s\p{STerm}\])♪]) *+(?:\r\n?|\n) *+(?=[^\s\p{Pd}\[(♪>])(?!\p{Lu}[\p{L} ]{0,30}:)"
)
_TURN = regex.compile(r"(?<=\A|[\r\n\v]) *+\p{Pd}++")
_SOUND = regex.compile(r"(?<=\A|[\r\n\v]) *+(\[|\()[^\[\]()\r\n]++(\]|\))")


def read_srt(text: str, target: str | None) -> Markup:
    return _read(Markup(text, _SRT_ESCAPE, blank_lines=False), "SubRip")


def read_vtt(text: str, target: str | None) -> Markup:
    if not _SIGNATURE.match(text):
        raise InputError("The text is not valid WebVTT at line 1: it must start with WEBVTT.")
    return _read(Markup(text, _VTT_ESCAPE, blank_lines=False), "WebVTT")


def _read(markup: Markup, kind: str) -> Markup:
    text = markup.text
    marks = list(only(((cue, _tags(text, cue)) for cue in _cues(text, kind)), len(text)))
    markup.spellings = tags.spellings(text, marks)
    markup.apply(marks)
    markup.apply(Mark(*each.span(), "space") for each in _WRAP.finditer(markup.view.text))
    markup.apply(Mark(*each.span()) for each in _TURN.finditer(markup.view.text))
    sounds = _SOUND.finditer(markup.view.text)
    markup.apply(Mark(*each.span(bracket)) for each in sounds for bracket in (1, 2))
    read_typed(markup)
    return markup


def _cues(text: str, kind: str) -> Iterator[Span]:
    """Yield each cue's text, from the line after its times to a blank line or the next cue."""
    in_cues = False
    for block in _blocks(text):
        lines = [text[start:end] for start, end in block]
        timings = [n for n, line in enumerate(interruptible(lines)) if _TIMING.match(line)]
        if kind == "WebVTT" and _NO_CUE.match(lines[0]) and not timings:
            continue
        for line, (start, _) in zip(lines, block, strict=True):
            if "-->" in line and line.lstrip()[0].isdigit() and not _TIMING.match(line):
                raise _invalid(text, kind, start)
        if not timings:
            # SubRip's players take text after a blank line as more of the last cue.
            if kind == "WebVTT" or not in_cues or (len(lines) > 1 and lines[0].strip().isdigit()):
                raise _invalid(text, kind, block[0][0])
            yield block[0][0], block[-1][1]
        for timing, following in pairwise([*timings, len(block)]):
            in_cues = True
            if following < len(block) and lines[following - 1].strip().isdigit():
                following -= 1  # the next cue's number
            if timing + 1 < following:
                yield block[timing + 1][0], block[following - 1][1]


def _blocks(text: str) -> Iterator[list[Span]]:
    """Yield the runs of lines that are not blank."""
    block: list[Span] = []
    for line in interruptible(_LINE.finditer(text)):
        if line["content"].strip("\ufeff \t"):
            block.append(line.span("content"))
        elif block:
            yield block
            block = []
    if block:
        yield block


def _tags(text: str, cue: Span) -> Iterator[Mark]:
    for found in _IN_CUE.finditer(text, *cue):
        if found["entity"]:
            yield tags.read_entity(found[0], found.span())
        elif found["name"] == "v":  # another voice
            yield Mark(*found.span(), shown="\v")
        elif found["name"]:
            yield Mark(
                *found.span(), "close" if found["closing"] else "open", found["name"].lower()
            )
        else:
            yield Mark(*found.span(), "space" if found["space"] else "point")


def _invalid(text: str, kind: str, offset: int) -> InputError:
    times = "00:01.000 --> 00:03.500" if kind == "WebVTT" else "00:00:01,000 --> 00:00:03,500"
    return InputError(
        f"The text is not valid {kind} at line {line_number(text, offset)}: "
        f"a cue needs times such as {times}."
    )
