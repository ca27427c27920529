"""Reading a text takes work in proportion to its length, and stops when nobody waits for it."""

import asyncio
import string
import threading
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from regard import Options
from regard.errors import LimitError
from regard.runtime.text import document
from regard.runtime.translation import tokenizer

PIECES = [
    *'aZ1 .,!"({<&\n\t東é\u0301\u0323\u200d\u200b',
    *["🇩🇪", "👨", "<b>", "</b>", "<code>", "<!--", "&amp;", "www.", "NOT ", "word ", "{a}", "```"],
]
PHRASES = st.lists(st.sampled_from(PIECES), max_size=3).map("".join)


def read_all(translator, text, format):
    job = translator._job([text], Options("de", "en", format, glossary={"word": "Wort"}), None)
    while not job.exhausted:
        job.take(64)


@settings(max_examples=40)
@given(PHRASES, PHRASES.filter(bool), PHRASES, st.sampled_from(["text", "html"]))
@example("a", "🇩🇪", "a", "text")
@example("a", "\u0323\u0301", "", "text")
@example("a ", "<b>", " a", "html")
@example("", "<code>", "", "html")
@example("a", "{a}", "a", "text")
def test_work_grows_linearly(translator, count_work, start, repeated, end, format):
    def work(length):
        text = start + repeated * (length // len(repeated)) + end
        return count_work(read_all, translator, text, format)

    assert work(8000) <= 5 * work(2000)


@pytest.mark.parametrize("mark", ["\u0323\u0301", "\u0323\u200b\u0301", "\u0323\xad\u0301"])
def test_no_long_run_of_marks_is_normalized(translator, monkeypatch, mark):
    runs, normalize = [0], unicodedata.normalize

    def counting(form, text):
        runs.append(sum(map(bool, map(unicodedata.combining, text))))
        return normalize(form, text)

    monkeypatch.setattr(tokenizer.unicodedata, "normalize", counting)
    translator.translate(f"The a{mark * 2000} train", "de", "en")
    assert max(runs) <= tokenizer.MAX_MARKS


@pytest.mark.parametrize("blob", ["a" * 10**6, "é" * 10_001, "a" + "\u0323\u0301" * 50_000])
def test_what_is_too_long_for_a_word_comes_back_as_typed(translator, blob):
    assert translator.translate(f"The {blob} train", "de", "en").count(blob) == 1


def test_a_run_of_flags_comes_back_whole(translator):
    flags = "🇩🇪🇫🇷" * 12_500
    assert flags in translator.translate(f"The train {flags}", "de", "en")


def test_no_sentence_has_more_words_than_can_be_aligned(translator):
    sentences = translator.attention("{a}b" * 20 + "{a}" * 1000 + "b", "de", "en").sentences
    assert max(len(each.source) for each in sentences) <= 256


def test_entities_cannot_swell_an_answer(translator, monkeypatch):
    monkeypatch.setattr("regard.runtime.translation.limits.SPARE_CHARACTERS", 0)
    monkeypatch.setattr("regard.runtime.translation.limits.CHARACTERS_PER_SOURCE_CHARACTER", 8)
    page = "<p>the train to town</p>" * 200
    assert translator.translate(page, "de", "en", format="html")
    letters = string.ascii_letters + string.digits
    entities = "".join(f"&#{ord(letter):030};" for letter in letters)
    with pytest.raises(LimitError, match="answer would be past"):
        translator.translate(page + entities, "de", "en", format="html")


@pytest.mark.anyio
async def test_reading_stops_when_its_caller_leaves(translator, monkeypatch):
    began, left, ended = threading.Event(), threading.Event(), threading.Event()
    find, found = document.find_literals, []

    def watched(view):
        try:
            for each in find(view):
                found.append(each)
                began.set()
                left.wait(20)
                yield each
        finally:
            ended.set()

    monkeypatch.setattr(document, "find_literals", watched)
    call = asyncio.create_task(translator.translate_async(["🎉 " * 1000], Options("de", "en")))
    await asyncio.to_thread(began.wait, 20)
    call.cancel()
    await asyncio.wait([call])
    left.set()
    assert await asyncio.to_thread(ended.wait, 20)
    assert len(found) == 1
