"""From the code in a request to the model's own token, for the published multilingual models."""

from types import SimpleNamespace

import pytest
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from regard.export.translation.languages import declared_languages
from regard.runtime.text.languages import find_pairs

CHINESE = ["cjy_Hans", "cmn", "cmn_Hans", "cmn_Hant", "gan", "wuu", "yue", "yue_Hans", "yue_Hant"]


def multilingual(codes):
    tokenizer = SimpleNamespace(lang_code_to_id={code: n for n, code in enumerate(codes)})
    return declared_languages(None, tokenizer)


def own_codes(languages, code):
    """The tokenizer's codes for a request that names this code as its source and its target."""
    pairs = find_pairs(languages.directions, code, code)
    return {languages.own_codes[each] for pair in pairs for each in (pair.source, pair.target)}


def marian_tokens(codes, target):
    tokens = [f">>{code}<<" for code in codes]
    tokenizer = SimpleNamespace(
        source_lang="eng", supported_language_codes=tokens, get_added_vocab=dict
    )
    directions = declared_languages(None, tokenizer).directions
    return [pair.prefix.strip("<> ") for pair in find_pairs(directions, "en", target)]


@pytest.mark.parametrize("codes", [NLLB, M2M100["m2m100"]])
def test_each_of_a_models_own_codes_selects_itself(codes):
    languages = multilingual(codes)
    assert [own_codes(languages, code) for code in codes] == [{code} for code in codes]


@pytest.mark.parametrize(
    ("code", "nllb", "m2m100"),
    [
        ("tw", "twi_Latn", None),
        ("TWI-latn", "twi_Latn", None),
        ("ak", "aka_Latn", None),
        ("ps", "pbt_Arab", "ps"),
        ("pus", "pbt_Arab", "ps"),
        ("pbt_Arab", "pbt_Arab", "ps"),
        ("qu-PE", "quy_Latn", None),
        ("ff", "fuv_Latn", "ff"),
        ("ns", "nso_Latn", "ns"),
        ("nso", "nso_Latn", "ns"),
        ("zt", "zho_Hant", "zh"),
        ("ZT", "zho_Hant", "zh"),
        ("zh", "zho_Hans", "zh"),
        ("pb", "por_Latn", "pt"),
        ("yue", "yue_Hant", None),
        ("fuf", None, "ff"),
    ],
)
def test_a_usual_code_finds_the_models_own(code, nllb, m2m100):
    assert own_codes(multilingual(NLLB), code) == {nllb} - {None}
    assert own_codes(multilingual(M2M100["m2m100"]), code) == {m2m100} - {None}


@pytest.mark.parametrize(
    ("code", "token"),
    {
        **dict.fromkeys(["zh", "ZH", "zho", "zh-CN", "zh-Hans", "cmn_Hans"], "cmn_Hans"),
        **dict.fromkeys(["zt", "zh-TW", "zh-Hant", "cmn_Hant"], "cmn_Hant"),
        "cmn": "cmn",
        "yue": "yue",
    }.items(),
)
def test_chinese_is_written_in_one_script(code, token):
    assert marian_tokens(CHINESE, code) == marian_tokens(CHINESE[::-1], code) == [token]


@pytest.mark.parametrize(
    ("codes", "code", "tokens"),
    [
        (["pt", "pt_BR", "pt_PT"], "pb", ["pt_BR"]),
        (["pt", "pt_BR", "pt_PT"], "pt", ["pt"]),
        (["ara", "ara_Latn", "arz"], "ar", ["ara"]),
        (["yue", "wuu"], "zh", []),
    ],
)
def test_a_variety_is_chosen_only_where_it_is_meant(codes, code, tokens):
    assert marian_tokens(codes, code) == tokens
