"""A random model writes nonsense, loops and loses placeholders. Protection must still work."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

WORDS = ["the", "train", "GOOD MORNING", "you", "read.", "town,", "\n", "- ", "Rain"]
SPANS = ["{{n#}}", "https://a.org/#", "user#@a.org", "Łódź#", "<extra_id_#>", "`a#`"]


def numbered(parts):
    return [part.replace("#", f"{n}x") for n, part in enumerate(parts)]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(WORDS + SPANS), max_size=25).map(numbered), st.integers(1, 2))
def test_protected_spans_come_back_exactly_once(translator, parts, beam_size):
    text = " ".join(parts)
    found = translator.translate(text, "de", "en", beam_size=beam_size)
    assert [found.count(part) for part in parts if part not in WORDS] == [
        1 for part in parts if part not in WORDS
    ]
    assert found.count("\n") == text.count("\n")


def element(children):
    names = st.sampled_from(["b", "i", "a", "p"])
    return st.builds(
        lambda name, inner: f'<{name} id="#">{" ".join(inner)}</{name}>',
        names,
        st.lists(children, max_size=4),
    )


LEAVES = st.sampled_from([*WORDS, "<img>", "<code>a</code>", "&amp;", "&nbsp;", "<!--c-->"])


@settings(max_examples=60)
@given(st.lists(st.recursive(LEAVES, element, max_leaves=12), max_size=4))
def test_markup_comes_back_once_and_well_nested(translator, parts):
    page = " ".join(parts)
    found = translator.translate(page, "de", "en", format="html")
    before, after = (re.findall(r"<[^>]*>|&\w+;", each) for each in (page, found))
    assert sorted(after) == sorted(before)
    opened = []
    for closing, name in re.findall(r"<(/?)([biap])\b", found):
        if closing:
            assert opened.pop() == name
        else:
            opened.append(name)


@pytest.mark.parametrize(
    "text", ["good morning, the train " * 300, "z" * 5000], ids=["many", "one"]
)
def test_an_overlong_sentence_is_divided_and_not_cut(translator, text):
    sentences = translator.attention(text, "de", "en").sentences
    words = [word.text for sentence in sentences for word in sentence.source]
    assert len(sentences) > 10
    assert "".join(words) == text.replace(" ", "")


def test_markup_nested_deeper_than_python_is_kept(translator):
    page = f"the {'<b>' * 1500}train{'</b>' * 1500} you"
    assert translator.translate(page, "de", "en", format="html").count("b>") == 3000
