"""What each reader shows the model, and what it refuses."""

import subprocess
import sys

import pytest

from regard.errors import InputError
from regard.runtime.text.document import Document
from regard.runtime.text.protection import GAP


def views(text, format="text"):
    sentences = Document(text, format).sentences("en")
    return [each.view.text.replace(GAP, "□") for each in sentences]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Do *not* run, **ever** or _at all_.", ["Do not run, ever or at all."]),
        ("It is ***very*** ~~cheap~~ now", ["It is very cheap now"]),
        ("Take 2 * 3 * 4 or a*b*c of them*", ["Take 2 * 3 * 4 or a*b*c of them*"]),
        ("Use `*a*` and max_row_size, or http://a.org/_b_/c", ["Use □ and □, or □"]),
        ("Read the <0>rules</0> and <1/> <2> twice.", ["Read the rules and □ □ twice."]),
        ("Open [the map][m] or [this](a/b.md) for a[i][j].", ["Open the map or this for a[i][j]."]),
        ("[m]: https://a.org 'The map'", []),
        ("| Blue cup | New |\n|Old|Used|", ["Blue cup", "New", "Old", "Used"]),
        ("\x1b[1;31mIt failed\x1b[0m", ["It failed"]),
        ("Run `a | b` now", ["Run □ now"]),
        (
            "> Shall we meet? I could\r\n> come by.\n>> no way.",
            ["Shall we meet?", "I could come by.", "no way."],
        ),
        ("Our train stops\nin every town.", ["Our train stops in every town."]),
        ("She moved to\nParis in May.", ["She moved to Paris in May."]),
        ("Dear Ann,\nthanks a lot.", ["Dear Ann,", "thanks a lot."]),
        ("To buy today\nmilk\neggs.", ["To buy today", "milk", "eggs."]),
        (r"{\an2}Wait.\NStay with\Nthe car in C:\New", ["Wait.", "Stay with the car in □"]),
        ("It works 🚀 Try it today.", ["It works", "Try it today."]),
        ("I ❤️ New York and the 🍕 Margherita, too", ["I □ New York and the □ Margherita, too"]),
        ("+++\nname = 'A day'\n+++\nGood day", ["Good day"]),
        ("---\nGood day\n---", ["Good day"]),
        ("WEBVTT\nKind: subtitles\n\n00:02.000 --> 00:04.000 line:0\nHi", ["Hi"]),
        ("Come on Thurs. or Sat. at ten.", ["Come on Thursday or Saturday at ten."]),
        ("We left on Weds. It rained.", ["We left on Wednesday.", "It rained."]),
        ("It orbits the Sun. It is hot.", ["It orbits the Sun.", "It is hot."]),
        ("Open Sun. to Tues. only", ["Open Sunday to Tuesday only"]),
        ("Mix 1 tsp. of salt and 3 tbsp milk.", ["Mix 1 teaspoon of salt and 3 tablespoons milk."]),
        ("Use 2 pkgs. of yeast. Dial ext. 12 now.", ["Use 2 pkgs. of yeast.", "Dial ext. 12 now."]),
    ],
)
def test_plain_text_reaches_the_model_as_whole_sentences(text, expected):
    assert views(text) == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<b>Width</b><i>Depth</i><u>3</u><s>more</s>", ["Width", "Depth", "more"]),
        ("<a><b>Start</b></a><span>Hats</span>", ["Start", "Hats"]),
        ("<span>Width</span>\n<span>Depth</span>", ["Width", "Depth"]),
        ("Width<span>Depth</span>", ["Width", "Depth"]),
        ("Ask <span>Ann</span> <span>Lee</span> now", ["Ask Ann Lee now"]),
        ("<b>O</b><i>nce </i><b>more</b>", ["Once more"]),
        ("<ol><li translate=no>A<ul><li>B</li></ul>C<li>One</ol>Two", ["One", "Two"]),
        ("<div><p class=notranslate>A<b>B</b></div>One<p translate=no>C<h1>Two", ["One", "Two"]),
        ("<table><tr><td translate=no>A<td>One<tr translate=no><td>B<tr><td>Two", ["One", "Two"]),
        ("<dl><dt translate=no>A<dd>One</dl><option translate=no>B<option>Two", ["One", "Two"]),
        ("<div translate=no><div>A</div><img alt=B></div>One", ["One"]),
        ("Go <a title='To &quot;it&quot;' id=x>up</a> now", ['To "it"', "Go up now"]),
        ("<meta name=Description content=Hats><meta name=robots content=all>", ["Hats"]),
        ("<input type=submit value=Go><input type=submit name=a value=Do>", ["Go"]),
    ],
)
def test_html_elements_keep_their_own_text(page, expected):
    assert views(page, "html") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\r\ntitle: A day\r\n---\r\n# One #\r\nTwo\r\n===", ["One", "Two"]),
        ("> 1. One **two\r\n>    three** four\\\n> Five", ["One two three four", "Five"]),
        ("~~~\nno\n~~~\n\n    no\n\n- a\n\n      no\n\n$$\nno\n$$", ["a"]),
        ("Use ``a`b``, <kbd>*c*</kbd>, $x_i$ or <http://a.b>.", ["Use □, □, □ or □."]),
        ("A | B\n-|-\nc \\| d | [e](f 'g')\n|| c", ["A", "B", "c", "d", "e", "c"]),
        ("[![One](a)](b) [![Two](c)](d) ![](e)", ["One", "Two □"]),
        ("See[^n] [it][].\n\n[^n]: One\n\n    Two\n[it]: /a 'No'", ["See it.", "One", "Two"]),
        ("> [!TIP]\n> One\n\n:::note\nTwo\n:::", ["One", "Two"]),
        ("<div>\nOne <b>two</b>\n</div>\n\n<!-- no\n\nno -->\n<pre>\n\nno</pre>", ["One two"]),
        ("Not \\*this\\* caf&eacute;", ["Not *this* café"]),
    ],
)
def test_markdown_shows_only_its_prose(text, expected):
    assert views(text, "markdown") == expected


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        (
            "json",
            r'{"a b" : ["Caf\u00e9 \"one\"\nTwo", 1, {"c": "Three"}]}',
            ['Café "one"', "Two", "Three"],
        ),
        ("json", r'["en-GB", "a1b2", "topLeft", "text/css", "See $t(a.b) \ud800"]', ["See □"]),
        (
            "po",
            'msgid ""\n"One "\n"two\\n"\nmsgstr ""\n\nmsgid "No"\nmsgstr ""\n"Nein"',
            ["One two"],
        ),
        ("po", '#~ msgid "No"\n#~ msgstr ""\nmsgctxt "no"\nmsgid "One"\nmsgstr ""', ["One"]),
        (
            "srt",
            "1\n0:0:1,0 --> 0:0:2,0 X1:4\n{\\an8}<i>One\r\nTwo</i>\n-Three\n(four)",
            ["One Two", "Three", "four"],
        ),
        (
            "srt",
            "1\n0:0:1,0 --> 0:0:2,0\nOne\n2\n0:0:3,0 --> 0:0:4,0\ntwo\n\nthree",
            ["One", "two", "three"],
        ),
        (
            "vtt",
            "WEBVTT no\n\nNOTE no\n\nSTYLE\nno {}\n\n"
            "no\n0:1.0 --> 0:2.0 a:b\n<v No>One <0:1.5><c.no>two</c>",
            ["One two"],
        ),
    ],
)
def test_catalogues_and_subtitles_show_only_their_messages(format, text, expected):
    assert views(text, format) == expected


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("json", '{\n"a": "b",\n"c" 1}', "JSON at line 3, column 5: Expecting ':'"),
        ("json", "[" * 100_000, "nested too deeply"),
        ("po", 'msgid "a"\r\nmsgstr "b\r\n', "line 2: expected msgstr or msgid_plural"),
        ("po", '# a\nmsgid "a"\nmsgstr ""\nword', "line 4: expected msgctxt or msgid"),
        ("po", 'msgid "a"', "line 1: expected msgstr"),
        ("srt", "Only words", "SubRip at line 1"),
        ("srt", "1\n0:0:1,0 --> 0:0:2,0\nA\n\n2\n0:0:3,0 --> soon\nB", "SubRip at line 6"),
        ("vtt", "0:1.0 --> 0:2.0\nA", "must start with WEBVTT"),
        ("vtt", "WEBVTT\n\n0:1.0 -> 0:2.0\nA", "WebVTT at line 3"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_does_not_parse_is_refused_with_its_line(format, text, message):
    with pytest.raises(InputError, match=message):
        Document(text, format)


def test_a_parser_is_imported_only_for_its_format():
    code = (
        "import sys; from regard.runtime.text.document import Document;"
        "Document('a', 'text'); print('markdown_it' in sys.modules);"
        "Document('a', 'markdown'); print('markdown_it' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"True"]
