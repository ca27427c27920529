import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.errors import InputError
from regard.manifest import TOKENIZER_FILE, LanguagePair
from regard.runtime.translation.languages import choose_pair
from regard.runtime.translation.sentences import find_sentences, rejoin
from regard.runtime.translation.tokenizer import Tokenizer

TEXTS = st.text(st.sampled_from('Aab .!?"(\n\r\t-1é🎉東。\u2028') | st.characters(codec="utf-8"))


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("Dr. Lee came. It is red!  Thanks", "<Dr. Lee came.> <It is red!>  <Thanks>"),
        ("One.\r\n\r\n  Two.\n", "<One.>\r\n\r\n  <Two.>\n"),
        (
            "- Milk\n2. Call her\n## Title\n> - [x] Done",
            "- <Milk>\n2. <Call her>\n## <Title>\n> - [x] <Done>",
        ),
        ("🎉 We won. Then we left.", "<🎉 We won.> <Then we left.>"),
        ("*** 12:30 ***\n \t", "*** 12:30 ***\n \t"),
    ],
)
def test_layout_stays_outside_the_sentences(text, layout):
    spans = list(find_sentences(text, "en"))
    assert rejoin(text, spans, [f"<{text[a:b]}>" for a, b in spans])[0] == layout


@given(TEXTS)
def test_splitting_and_rejoining_lose_no_character(text):
    spans = list(find_sentences(text, "en"))
    assert rejoin(text, spans, [text[a:b] for a, b in spans]) == (text, [a for a, _ in spans])
    left_over = rejoin(text, spans, [""] * len(spans))[0]
    assert not any(letter.isalpha() for letter in left_over.lower().replace("[x]", ""))


@pytest.mark.parametrize(
    "text", ["good morning, the train " * 300, "z" * 5000], ids=["words", "one"]
)
def test_an_overlong_sentence_is_divided_and_not_cut(text, bundles):
    tokenizer = Tokenizer((bundles / "t5" / TOKENIZER_FILE).read_text(encoding="utf-8"), 64)
    pieces = tokenizer.split(text, LanguagePair(source="en", target="de", prefix="to German: "))
    assert max(len(piece.tokens) for piece in pieces) <= 64
    joiner = " " if " " in text else ""
    assert joiner.join(text[slice(*piece.span)] for piece in pieces) == text.strip()


def test_codes_keep_a_region_only_where_the_model_has_it():
    pairs = [LanguagePair(source="en", target=to, prefix="") for to in ("de", "zh", "zh-TW")]
    found = [choose_pair(pairs, "auto", code).target for code in ("DE", "de-AT", "zh_tw", "zh-CN")]
    assert found == ["de", "de", "zh-TW", "zh"]
    with pytest.raises(InputError, match="pairs are en to de"):
        choose_pair(pairs, "de", "en")
