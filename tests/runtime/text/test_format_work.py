"""Every reader takes work in proportion to its file's length, and stops when nobody waits."""

import json

import pytest

from regard.runtime.scheduling.cancellation import AbandonedError, call_while_wanted
from regard.runtime.text.document import Document

TIMES = "00:00:01.000 --> 00:00:02.000\n"
FILES = {
    "text": str,
    "html": str,
    "markdown": str,
    "json": lambda text: json.dumps([text]),
    "po": lambda text: f'msgid {json.dumps(text, ensure_ascii=False)}\nmsgstr ""\n',
    "srt": lambda text: f"1\n{TIMES}{text}",
    "vtt": lambda text: f"WEBVTT\n\n{TIMES}{text}",
}
REPEATED = [
    "*a ",
    "**a** ",
    "[a](",
    "![[",
    "<1>a",
    "<i title=a>b</i>",
    "> A b\n",
    "| a ",
    "`",
    "\\N",
]
ENTRIES = {
    "html": "<li translate=no>a<li><img alt=b>",
    "markdown": "- [a][b]\n\n|a|\n|-|\n|b|\n\n",
    "po": 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""\nmsgstr[1] ""\n',
    "srt": f"1\n{TIMES}a\nb\n\n",
}


def read(text, format):
    return list(Document(text, format, target="de").sentences("en"))


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize("repeated", REPEATED)
def test_work_grows_linearly_with_a_message(count_work, format, repeated):
    short, long = (count_work(read, FILES[format](repeated * n), format) for n in (100, 400))
    assert long <= 5 * short


@pytest.mark.parametrize("format", ENTRIES)
def test_work_grows_linearly_with_the_entries(count_work, format):
    short, long = (count_work(read, ENTRIES[format] * n, format) for n in (50, 200))
    assert long <= 5 * short


@pytest.mark.parametrize("format", FILES)
def test_a_reader_stops_when_its_caller_leaves(format):
    answers = iter([True] * 100)
    text = FILES[format]("A <b>b</b> *c*\n" * 200)
    with pytest.raises(AbandonedError):
        call_while_wanted(lambda: Document(text, format), lambda: next(answers, False))
