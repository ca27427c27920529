"""Texts that are too short for the detector alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.runtime.text.detection import detect, not_served

FOREIGN = {
    ("es", "Spanish"): ["Hola, ¿cómo estás?", "Buenos días", "Hola, Juan", "¡Feliz Navidad!"],
    ("fr", "French"): ["Bonjour", "Merci beaucoup", "Je t\u2019aime", "Où est la gare ?"],
    ("de", "German"): ["Guten Tag", "Danke schön", "Ich bin müde."],
    ("it", "Italian"): ["Ciao, come stai?", "Grazie mille"],
    ("pt", "Portuguese"): ["Olá, tudo bem?", "Bom dia"],
    ("ru", "Russian"): ["Привет", "Да", "Привет, John", "Нажмите кнопку save и выйдите"],
    ("zh", "Chinese"): ["你好", "谢谢", "你好 John", "iPhone很好用"],
    ("ja", "Japanese"): ["はい", "コーヒー"],
    ("ko", "Korean"): ["안녕", "네"],
    ("ar", "Arabic"): ["مرحبا", "شكرا"],
    ("th", "Thai"): ["สวัสดี"],
    ("he", "Hebrew"): ["שלום"],
    ("hi", "Hindi"): ["नमस्ते"],
    ("el", "Greek"): ["Γεια"],
}
ENGLISH = [
    *["Save", "OK", "Café latte", "Zoë", "Crème brûlée", "déjà vu", "Piña colada", "Résumé tips"],
    *["Los Angeles", "Buenos Aires", "São Paulo", "El Niño year", "Soy milk", "Jest", "Tag"],
    *["Visit Москва", "Welcome to 東京", "東京 is big", "José says hola", "π", "5 kΩ", "(ツ)"],
]


@pytest.mark.parametrize(
    ("code", "name", "text"), [(*key, text) for key, texts in FOREIGN.items() for text in texts]
)
def test_a_short_foreign_text_is_named(code, name, text):
    assert detect(text, ("en",)).language == code
    assert detect(text, ("en", code)).language == code
    assert f"in {name} ({code})" in str(not_served(code))


@pytest.mark.parametrize("text", ENGLISH)
def test_short_english_with_names_and_loanwords_is_english(text):
    assert detect(text, ("en",)).language == "en"


def test_labels_and_short_sentences_are_english(shared_data):
    lines = (shared_data / "short-sentences.txt").read_text(encoding="utf-8").splitlines()
    assert {detect(line, ("en",)).language for line in lines} == {"en"}


@pytest.mark.parametrize(
    ("text", "served", "expected"),
    [
        ("Да", ("en", "bg"), "bg"),
        ("東京", ("en", "zh"), "zh"),
        ("你好", ("en", "zh-Hant", "zh-Hans"), "zh-Hans"),
        ("謝謝", ("en", "zh-Hans", "zh-Hant"), "zh-Hant"),
        ("猫", ("en", "ja"), "ja"),
        ("Привет", ("qaa",), "qaa"),
    ],
)
def test_a_word_counts_as_a_served_language_that_has_its_script(text, served, expected):
    assert detect(text, served).language == expected


@given(st.text(st.characters(codec="utf-8")), st.sampled_from([(), ("en",), ("ja", "sr-Latn")]))
def test_any_text_gets_an_answer(text, served):
    found = detect(text, served)
    assert found.language
    assert 0 <= found.confidence <= 100
