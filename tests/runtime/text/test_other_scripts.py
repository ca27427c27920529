"""Addresses and spelling in Chinese, Japanese, Korean, Thai and Arabic text."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.runtime.text.protection import UNKNOWN, find_literals
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Traced

LITERALS = [
    *["bob@example.com", "a.b+c@d-e.co.uk", "12345@qq.com", "https://example.com", "www.a.org"],
    *["https://a.org/~b/c_(d)?x=1&y=2#e", "http://a.org/docs/", "example.com", "example.com/help"],
    *["report.pdf", "docs/read-me.md", "/etc/hosts", "~/notes", r"C:\Users\me", "@bob", "#tag"],
    *["{name}", "{{ a.b }}", "%s", "%1$d", "%1", "%NAME%", "$name", ":name", "max_size", "<b>"],
    *["--dry-run", "./run.sh", "../a/b", "`a b`", "&amp;"],
]
FRAMES = [
    "请发邮件到{}联系我们。",
    "请看{}。然后告诉我们。谢谢\uff01",
    "请看\uff1a{}\uff0c然后\uff08如果可以\uff09回复。",
    "「{}」をご覧ください。",
    "サーバー{}にアクセスしてください。",
    "{}をご覧ください。次の文です。",
    "กรุณาดูที่{}เพื่อติดต่อเรา",
    "راجع {}، ثم أخبرنا",
    "هل رأيت {}؟نعم",
    "أرسل إلى أحمد و{} اليوم",
    "اتصل بـ{}؛ شكرا",
    "راجع \u200e{}\u200f الآن",
]


def protected(text):
    return [text[slice(*each.span)] for each in find_literals(text)]


def restored(words, text):
    text = text.replace("?", UNKNOWN)
    return Traced.of(text).edit(Speller(words).restore(text)).text.replace(UNKNOWN, "?")


@pytest.mark.parametrize("frame", FRAMES)
def test_a_literal_is_protected_without_the_words_that_touch_it(frame):
    assert [protected(frame.format(each)) for each in LITERALS] == [[each] for each in LITERALS]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("网址:https://a.org,邮箱:bob@a.org.谢谢", ["https://a.org", "bob@a.org"]),
        ("请看https://a.org/和https://b.org(官网)。", ["https://a.org/", "https://b.org"]),
        ("iPhone用户请看https://a.org——谢谢", ["https://a.org"]),
        ("请看https://zh.wikipedia.org/wiki/北京。", ["https://zh.wikipedia.org/wiki/北京"]),
        ("请看https://a.org/文档/a.html了解详情", ["https://a.org/文档/a.html"]),
        ("请看https://a.org/?q=北京&n=1了解详情", ["https://a.org/?q=北京&n=1"]),
        ("请看 https://a.org/文档 了解详情", ["https://a.org/文档"]),
        ("https://例子.测试/文档", ["https://例子.测试/文档"]),
        ("راجع https://a.org/مقالة_جديدة، ثم عد", ["https://a.org/مقالة_جديدة"]),
        ("افتح تقرير.pdf الآن", ["تقرير.pdf"]),
        ("شكرا.bob@a.org", ["bob@a.org"]),
        ("请打开《年度报告.pdf》查看", ["年度报告.pdf"]),
        ("请立即打开报告.pdf查看", [".pdf"]),
        (r"请打开C:\用户\文档\a.txt查看", [r"C:\用户\文档\a.txt"]),
        ("자세한 내용은 example.com에서 bob@a.org로", ["example.com", "bob@a.org"]),
        ("Пишите на иван@почта.рф или josé@a.org", ["иван@почта.рф", "josé@a.org"]),
        ("有50%的人同意而30%的人反对。", []),
        ("如果a<b并且c>d就选是/否/取消。", []),
        ("研发&测试;上线。", []),
    ],
)
def test_an_address_keeps_its_own_letters_and_no_others(text, expected):
    assert protected(text) == expected


@pytest.mark.parametrize(
    "unit",
    [
        "中",
        "a",
        "中a",
        "中.",
        "中/",
        "中.a",
        "中-",
        " 中",
        "中@a",
        "ب_",
        "/中",
        "中:a",
        "www.中",
        "(中",
        "中/a",
    ],
)
@pytest.mark.parametrize("start", ["", "https://a.org/", "/a"])
def test_finding_literals_takes_linear_time(start, unit):
    def seconds(count):
        began = time.process_time()
        protected(start + unit * count)
        return time.process_time() - began

    assert seconds(16_000) < 24 * seconds(2000) + 0.05


UNSPACED_WORDS = ["[的]", "[é]", "我[们]", "[東]京", "あ[ぃ]", "ประ[ฐ]ม", "한[똠]", "[Ö]l"]


@given(st.text("我京あกม한。?", min_size=1))
def test_no_character_is_invented_in_a_script_without_words_to_go_by(text):
    assert restored(UNSPACED_WORDS, text) == text


@pytest.mark.parametrize("text", ["他说 ? 了", "東京の?l", "?。"])
def test_nor_is_one_taken_from_a_list_of_latin_words(text):
    assert restored(["[é]", "[Ö]l"], text) == text


def test_a_stray_character_in_a_list_is_not_used():
    words = ["[の]", "[Ö]l", "[Ä]ra", "[Ü]bel", "[Ä]rger", "[Ö]konom"]
    assert restored(words, "? ?l") == "? Öl"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("شاهد ال?يديو", "شاهد الڤيديو"),
        ("ال?رقة", "ال?رقة"),
        ("قال ? نعم", "قال ? نعم"),
        ("مُ?", "مُ?"),
        ("?", "?"),
    ],
)
def test_an_arabic_word_is_mended_only_where_the_list_has_all_of_it(text, expected):
    assert restored(["[ڤ]", "[é]", "ال[ڤ]يديو"], text) == expected


def test_the_thai_vowel_that_tokenizers_split_is_joined():
    assert restored([], "ท\u0e4d\u0e32งาน?") == "ท\u0e33งาน?"
