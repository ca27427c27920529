import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.runtime.text.sentences import divide, find_sentences
from regard.runtime.text.traced import Edit, Traced

TEXTS = st.text(st.sampled_from('Aab .!?"(\n\r\t-1é🎉東。\u2028') | st.characters(codec="utf-8"))


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("Dr. Lee came. It is red!  Thanks", "<Dr. Lee came.> <It is red!>  <Thanks>"),
        ("One.\r\n\r\n  Two.\n", "<One.>\r\n\r\n  <Two.>\n"),
        (
            "- Milk\n2. Call her\n## Title\n> - [x] Done\n(iv) Go",
            "- <Milk>\n2. <Call her>\n## <Title>\n> - [x] <Done>\n(iv) <Go>",
        ),
        ('He said "Go home. Ask Dr. Lee now."', '<He said "Go home.> <Ask Dr. Lee now.">'),
        ("Name\tRed house", "<Name>\t<Red house>"),
        ("*** 12:30 ***\n \t", "*** 12:30 ***\n \t"),
    ],
)
def test_layout_stays_outside_the_sentences(text, layout):
    edits = [Edit(a, b, f"<{text[a:b]}>") for a, b in find_sentences(text, "en")]
    assert Traced.of(text).edit(edits).text == layout


def test_a_very_long_line_has_the_same_sentences():
    text = "Dr. Lee came to town. " * 1000
    assert {text[a:b] for a, b in find_sentences(text, "en")} == {"Dr. Lee came to town."}


@given(TEXTS, st.integers(1, 9))
def test_dividing_keeps_every_letter_in_order(text, parts):
    pieces = [text[a:b] for a, b in divide(text, (0, len(text)), parts)] if text else []
    assert list(filter(str.isalpha, "".join(pieces))) == list(filter(str.isalpha, text))


def test_edited_text_knows_where_it_came_from():
    once = Traced.of("a &amp; b").edit([Edit(2, 7, "&")])
    twice = once.edit([Edit(0, 1, ""), Edit(2, 3, "and")])
    assert (twice.text, twice.origin((2, 3)), twice.origin((5, 6))) == (" and b", (2, 7), (8, 9))
