import pytest

from regard.errors import InputError
from regard.manifest import Direction
from regard.runtime.text.detection import detect, not_served
from regard.runtime.text.languages import is_in_latin_script, require_pairs

DIRECTIONS = [Direction(sources=["en"], targets=["de", "nb", "zh-Hans", "zh-Hant"])]


@pytest.mark.parametrize(
    ("code", "served"),
    {
        "DE": "de",
        "de-AT": "de",
        "deu_Latn": "de",
        "no": "nb",
        "zh_tw": "zh-Hant",
        "zh": "zh-Hans",
    }.items(),
)
def test_codes_keep_a_region_only_where_the_model_has_it(code, served):
    assert [pair.target for pair in require_pairs(DIRECTIONS, "auto", code)] == [served]


@pytest.mark.parametrize("code", ["nl", "gsw", "", "German!", "x" * 9999])
def test_another_language_is_refused(code):
    with pytest.raises(InputError, match="pairs are en to de"):
        require_pairs(DIRECTIONS, "en", code)


@pytest.mark.parametrize(
    "text", ["", "OK", "Save", "Łódź", "Homo sapiens", "Pardubice and Hradec Kralove", "\0\x85 12"]
)
def test_a_short_text_or_a_name_counts_as_a_served_language(text):
    assert detect(text, ("de", "en")).language in ("de", "en")
    assert detect(text, ("en",)).language == "en"


@pytest.mark.parametrize(
    ("text", "code", "name"),
    [
        ("Der Hund schläft im Garten.", "de", "German"),
        ("Le chat dort sur le canapé.", "fr", "French"),
        ("Hola, ¿cómo estás? Me llamo Juan.", "es", "Spanish"),
        ("Привет, как дела?", "ru", "Russian"),
        ("これはペンです。", "ja", "Japanese"),
    ],
)
def test_a_text_clearly_in_another_language_is_named(text, code, name):
    assert detect(text, ("en",)).language == detect(text, ("en", code)).language == code
    assert name in str(not_served(code))


def test_a_private_language_may_have_any_script():
    assert is_in_latin_script("The city of Москва", "qaa")
    assert not is_in_latin_script("Город Moscow большой", "qaa")
    assert not is_in_latin_script("Microsoft Windows тут", "ru")
