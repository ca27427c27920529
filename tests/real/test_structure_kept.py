"""The default translator, with its real weights, on sentences with marks in and around them."""

import re

import pytest

from regard import load_translator
from regard.catalog import DEFAULTS


@pytest.fixture(scope="module")
def t5(from_hub):
    with load_translator(from_hub(DEFAULTS["t5"], precisions=["int8"]).folder) as translator:
        yield translator


@pytest.mark.parametrize(
    ("text", "target", "format", "pattern"),
    [
        ("The water is *not* cold.", "fr", "text", r"\*[^*]*pas\* froide"),
        ("We will _never_ sell it.", "fr", "text", "_jamais_"),
        ("| Red wine | Water |", "de", "text", r"^\| Rot(w|er W)ein \| Wasser \|$"),
        ("I am tired.\\NThe night is long.", "de", "text", r"müde\.\\NDie Nacht"),
        ("The shop is closed on Tues. this week.", "de", "text", "^[^.]*Dienstag[^.]*.$"),
        ("We have arrived 🎉 The house is big.", "de", "text", r"angekommen\.? 🎉 Das Haus"),
        (
            "> The children play\n> in the garden.",
            "de",
            "text",
            "^> Die Kinder spielen\n> im Garten",
        ),
        ('{"a": "Read the <0>book</0> now."}', "de", "json", "<0>Buch</0>"),
        ("Open the [window][w] now.", "de", "markdown", r"\[Fenster\]\[w\]"),
        ("<b>Water</b><i>Milk</i>", "de", "html", "^<b>Wasser</b><i>Milch</i>$"),
        ("Click <a title='The garden'>here</a>.", "de", "html", "<a title='Der Garten'>hier</a>"),
    ],
)
def test_marks_do_not_damage_a_sentence(t5, text, target, format, pattern):
    found = t5.translate(text, target, "en", format=format)
    assert re.search(pattern, found), found
