import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.runtime.text.document import Document
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.protection import GAP, UNKNOWN
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Traced

PIECES = [*"Aab .!?\"'(\n\r\t-1é🎉東{}%@<>&", GAP, "word ", "<b>", "</b>", "<p>", "&amp;", "&nbsp;"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8")).map("".join)


def views(text, format="text", **terms):
    sentences = Document(text, format, Glossary(terms)).sentences("en")
    return [each.view.text.replace(GAP, "□") for each in sentences]


@given(TEXTS, st.sampled_from(["text", "html", "markdown", "raw"]))
def test_splitting_and_rejoining_lose_no_character(text, format):
    document, pieces, read = Document(text, format), [], 0
    for sentence in document.sentences("en"):
        start, end = sentence.span
        assert read <= start < end
        assert all(
            start <= protected.span[0] < protected.span[1] <= end
            for protected in sentence.protected_spans
        )
        pieces += [document.kept((read, start)), document.kept(sentence.span)]
        read = end
    assert "".join(pieces) + document.kept((read, len(text))) == text


@pytest.mark.parametrize(
    "literal",
    [
        *["https://a.org/~b/c_(d)?x=1&y=2#e", "www.a.org", "a.b+c@d-e.co.uk", "docs/read-me.md"],
        *["/etc/app", r"C:\Users\me", "{0}", "{{ a.b }}", "${HOME}", "%(name)s", "%1$s", "%.2f"],
        *["{n, plural, one {# a} other {# {b}}}", "$name", ":name", "%NAME%", "[[link]]", "<0>"],
        *[
            "max_size",
            "`a. B`",
            "@me",
            "#tag",
            "--dry-run",
            "</s>",
            "&amp;",
            "👨‍👩‍👧",
            "🇩🇪",
            "1️⃣",
            GAP,
        ],
    ],
)
def test_a_literal_is_protected_whole(literal):
    assert views(f"Use {literal} here, or {literal}.") == ["Use □ here, or □."]


@pytest.mark.parametrize(
    "text",
    ["It is 50% off, and/or 100%free.", "At 5 p.m. in the U.S., e.g. now", "So a <b and c> d"],
)
def test_ordinary_text_is_not_protected(text):
    assert views(text) == [text]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ('<p title="a > b">Go <b>on\n  now</b>.</p><p>Stop', ["a > b", "Go on now.", "Stop"]),
        ("Run <code>a <code>b</code> c</code> or <i translate=no>d</i>", ["Run □ or □"]),
        ("<script>if (a<b) say('</p>Hi')</script><pre>a b</pre><!-- No --><style>a{}", []),
        ("<a>Home</a> | <a>Help</a><br>Caf&eacute; &amp; bar", ["Home", "Help", "Café □ bar"]),
        ("Type &lt;b&gt; here <a href='", ["Type □ here"]),
    ],
)
def test_html_shows_the_model_only_its_text(page, expected):
    assert views(page, "html") == expected


def test_a_wrapped_sentence_is_joined_and_a_list_is_not():
    line = "The mail program has wrapped this line"
    assert views(f"{line}\r\nin two.") == [f"{line} in two."]
    assert views(f"{line.lower()}\nand this") == [line.lower(), "and this"]
    assert views(f"{line}\nAnd this.") == [line, "And this."]


def test_terms_match_whole_words_in_any_case_but_not_inside_addresses():
    terms = {"server": "a", "server room": "b", "node.js": "c", "C++": "d"}
    text = "Servers, SERVER, server room, Node.js, C++ at ab.org/server"
    [sentence] = Document(text, "text", Glossary(terms)).sentences("en")
    assert [protected.text for protected in sentence.protected_spans] == [*"abcd", "ab.org/server"]


def test_missing_letters_come_from_the_nearest_word():
    speller = Speller(["[Ö]sterreich", "[Ä]nderung", "[Ä]sthetik", "[Ö]l", "[Ä]lter", "No[ë]l"])
    text = "?sterreichs ?sthetische ?lpreis ?ltere No?l ?x".replace("?", UNKNOWN)
    restored = Traced.of(text).edit(speller.restore(text)).text
    assert restored == f"Österreichs Ästhetische Ölpreis Ältere Noël {UNKNOWN}x"
