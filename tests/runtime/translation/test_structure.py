"""Whatever a model writes, and wherever its attention points, a file keeps its structure."""

import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from regard.runtime.text.capitals import Truecased
from regard.runtime.text.document import Document
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.protection import GAP, IN_VIEW
from regard.runtime.text.traced import Traced
from regard.runtime.translation.alignment import Side
from regard.runtime.translation.assembly import Assembly, Finished
from regard.runtime.translation.rendering import Linked, render

PAGE = """<html><meta name=description content=Trains><p>Take the <a href="/a" title='The town'>
late train</a> <img alt="A train &amp; you"> to <b>town</b>.<li><i>Rain</i><i>Town</i>"""
GUIDE = """---
a: The train
---
# The town

> Take the **late** train
> to [the town](a.md "A") or `code` and
> read _it_.

| Train | Town |
|-------|------|
| The [train] | You \\| me |

- Good morning,
  you read

<div>
The train
to town
</div>

[train]: /train
"""
MESSAGES = r'{"train": "The \"train\" {a}\"{b}\nTown", "town": ["You <1>read</1>", 2.50, null, ""]}'
CATALOGUE = r"""msgid ""
msgstr "Plural-Forms: nplurals=3; plural=n==1 ? 0 : n<5 ? 1 : 2;\n"

# The train
msgid ""
"The \"train\" "
"to town\n"
msgstr ""

msgid "Rain"
msgstr "Regen"

msgid "One train"
msgid_plural "%d trains"
msgstr[0] ""
msgstr[1] ""
msgstr[2] ""
"""
CUES = "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}The <i>train</i>\nto the\ntown\n\n"
CUES += "2\n00:00:03,000 --> 00:00:04,000\n- Train\n- Rain\n"
WEB_CUES = "WEBVTT\n\nNOTE The train\n\n" + CUES.replace(",", ".").replace("{\\an8}", "<v Ann>")


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.append((tag, [name for name, _ in pairs]))
    parser.handle_endtag = lambda tag: found.append((tag, []))
    parser.feed(page)
    return sorted(found)


def blocks(text):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    return text.splitlines()[:3], elements(page), sorted(re.findall('href="[^"]*"', page))


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(shape, value))
    return str if isinstance(value, str) else value


def entries(text):
    return [(x.msgid, x.msgid_plural, x.comment, len(x.msgstr_plural)) for x in polib.pofile(text)]


def cues(text):
    # Braces are plain text in WebVTT.
    tags = r"<[/a-z][^>]*>" + ("" if text.startswith("WEBVTT") else r"|\{[^}]*\}")
    heads = [block.splitlines()[:2] for block in re.split(r"\n\s*\n", text)]
    return heads, text.count("-->"), sorted(re.findall(tags, text))


SAMPLES = {
    "html": (PAGE.replace("<html>", "<html lang=en>"), elements),
    "markdown": (GUIDE, blocks),
    "json": (MESSAGES, lambda text: shape(json.loads(text))),
    "po": (CATALOGUE, entries),
    "srt": (CUES, cues),
    "vtt": (WEB_CUES, cues),
}
SYNTAX = [*"\"'\\|*_`[]()<>&#!-+=~{}:", "-->", "1.", "<b>", "&lt;", "```", "---", " ", " ", "Zug"]
NONSENSE = st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=8).map("".join).filter(str.strip)


def translate(text, format, write=str.upper, *, seed=None, glossary=None, pair=("en", "de")):
    """`write` is the model. Its attention runs along the diagonal, or with a seed is random."""
    document = Document(text, format, Glossary(glossary or {}), pair[1])
    assembly = Assembly(document, None)
    for sentence in document.sentences(pair[0]):
        view = Traced.of(write(sentence.view.text))
        draft = SimpleNamespace(
            prompt=SimpleNamespace(sentence=sentence, capitals=Truecased()),
            view=view,
            protected_spans=[
                protected for protected in sentence.protected_spans if protected.role in IN_VIEW
            ],
            unplaced=[
                protected for protected in sentence.protected_spans if protected.role not in IN_VIEW
            ],
        )
        source, target = Side.of(sentence.view, []), Side.of(view, [])
        size = len(target.words), len(source.words)
        links = np.eye(*size) if seed is None else np.random.default_rng(seed).random(size)
        written = render(draft, Linked(source, target, links)).text
        assembly.add(Finished(sentence, written, [], [], None))
    return assembly.whole().text


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=60)
@given(NONSENSE, st.integers(0, 99), st.sampled_from(["\n", "\r\n"]))
def test_a_file_keeps_its_structure_whatever_the_model_writes(format, nonsense, seed, newline):
    text, structure = SAMPLES[format]
    text = text.replace("\n", newline)

    def write(view):
        return nonsense.strip() + f" {GAP}" * view.count(GAP)

    assert structure(translate(text, format, write, seed=seed)) == structure(text)


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=40)
@given(NONSENSE | st.sampled_from(["", "a\n\nb"]))
def test_a_file_keeps_its_structure_whatever_the_glossary_says(format, term):
    text, structure = SAMPLES[format]
    found = translate(text, format, glossary={"town": term, "rain": term, "to the town": term})
    assert structure(found) == structure(text)


@pytest.mark.parametrize("format", SAMPLES)
def test_streams_and_attention_give_the_same_file(translator, format):
    text, structure = SAMPLES[format]
    whole = translator.translate(text, "de", "en", format=format)
    parts = list(translator.stream(text, "de", "en", format=format))
    shown = translator.attention(text, "de", "en", format=format)
    assert whole == "".join(part.text for part in parts) == shown.text
    assert structure(whole) == structure(text)
    assert parts[-1].consumed == len(text)
    for sentence in shown.sentences:
        assert all(text[word.start : word.end] == word.text for word in sentence.source)
        assert all(whole[word.start : word.end] == word.text for word in sentence.target)


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        ("text", "Do *not* go\n", "DO *NOT* GO\n"),
        ("text", "> We take the\r\n> late bus.", "> WE TAKE THE\r\n> LATE BUS."),
        ("json", r'{"a": "Say \"hi\" <0>now</0>\n"}', r'{"a": "SAY \"HI\" <0>NOW</0>\n"}'),
        ("markdown", "See [it] now\n\n[it]: /a", "SEE [IT][it] NOW\n\n[it]: /a"),
        ("html", "Go <a title=up id=a>on</a> now", 'GO <a title="UP" id=a>ON</a> NOW'),
        ("html", "<img alt='it&#39;s. Me' src=a>", "<img alt='IT&#39;S. ME' src=a>"),
        ("html", "<html><p>a", '<html lang="de"><p>A'),
        ("html", "<html lang=en><p lang=EN><q lang=la>", "<html lang=de><p lang=de><q lang=la>"),
        ("po", 'msgid "a"\r\nmsgstr ""\r\n', 'msgid "a"\r\nmsgstr "A"\r\n'),
    ],
)
def test_only_human_text_changes(format, text, expected):
    assert translate(text, format) == expected


@pytest.mark.parametrize(
    ("rule", "forms"),
    [
        ("n != 1", ["ONE", "MANY"]),
        ("EXPRESSION", ["ONE", "MANY"]),
        ("0", ["MANY"]),
        ("n==0 ? 0 : n==1 ? 1 : 2", ["MANY", "ONE", "MANY"]),
    ],
)
def test_plural_forms_follow_the_catalogues_rule(rule, forms):
    text = f'msgid ""\nmsgstr "Plural-Forms: plural={rule};"\n\nmsgid "one"\nmsgid_plural "many"\n'
    text += "".join(f'msgstr[{n}] ""\n' for n in range(len(forms)))
    [entry] = polib.pofile(translate(text, "po").replace("Plural-Forms", "Rule"))
    assert list(entry.msgstr_plural.values()) == forms


@given(st.integers(0, 999), st.sampled_from(["Wort", "Ein Wort.", "Ein, zwei, drei, vier Worte."]))
def test_no_element_loses_its_words(seed, output):
    page = "A <b>red</b> <i>old <u>car</u></i>, <a>here</a> now"
    found = translate(page, "html", lambda _: output, seed=seed)
    for name in "biua":
        inner = re.search(f"<{name}>(.*)</{name}>", found)[1]
        assert re.search(r"\w", re.sub("<.*?>", "", inner)), found


@pytest.mark.parametrize(
    ("text", "format", "pair", "output", "expected"),
    [
        ("你好。再见。\n好。", "text", ("zh", "en"), "Hi.", "Hi. Hi.\nHi."),
        ("<b>はい。</b><i>いいえ。</i>", "html", ("ja", "en"), "Hi.", "<b>Hi.</b> <i>Hi.</i>"),
        ("<b>価格</b><i>重さ</i>", "html", ("ja", "en"), "Hi", "<b>Hi</b><i>Hi</i>"),
        ("你好。🎉再见。", "text", ("zh", "en"), "Hi.", "Hi.🎉 Hi."),
        ("<b>はい。</b>いいえ。", "html", ("ja", "en"), "Hi.", "<b>Hi.</b> Hi."),
        ("你好。再见。", "text", ("zh", "ja"), "はい。", "はい。はい。"),
        ("Go on. Stop it.\n- Go", "text", ("en", "zh-Hans"), "好。", "好。好。\n- 好。"),
        ("Go on. <b>Stop it.</b>", "html", ("en", "ja"), "好。", "好。<b>好。</b>"),
        ("**Go on.** Stop it.", "markdown", ("en", "ja"), "好。", "**好。** 好。"),
        ("Go on. Stop it.", "text", ("en", "th"), "ไป", "ไป ไป"),
    ],
)
def test_sentences_are_spaced_as_the_target_spaces_them(text, format, pair, output, expected):
    assert translate(text, format, lambda _: output, pair=pair) == expected


def test_a_stream_waits_for_attributes_that_fill_many_chunks(translator):
    page = "<p>The train</p>" + "<img alt=town>" * 150
    parts = translator.stream(page, "de", "en", format="html")
    whole = translator.translate(page, "de", "en", format="html")
    assert "".join(part.text for part in parts) == whole
    assert elements(whole) == elements(page)
