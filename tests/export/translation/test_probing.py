"""Which texts a translator is checked on, and under which language."""

from types import SimpleNamespace

import pytest
import regex
import tokenizers
import wordfreq

from regard.export import probes
from regard.export.translation.languages import Languages
from regard.export.translation.probe_sentences import SENTENCES
from regard.export.translation.probing import built_in_probes, sample_probes
from regard.manifest import Direction
from regard.runtime.text.detection import detect
from regard.runtime.translation.tokenizer import Tokenizer


def of_bytes():
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(["a"], 256, show_progress=False)
    return tokenizers.Tokenizer.from_str(trained.to_str())


def of_words(words):
    numbers = {word: n for n, word in enumerate(["<unk>", ".", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "<unk>"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<unk>"])
    return tokenizer


def probed(*sources, tokenizer=None):
    """Each probe's language and text, for a model with a direction for each list of sources."""
    tokenizer = tokenizer or of_bytes()
    directions = [Direction(sources=each, targets=["fi"]) for each in sources]
    source = SimpleNamespace(languages=Languages(directions), tokenizer=tokenizer)
    found = built_in_probes(source, Tokenizer(tokenizer.to_str()))
    return [(pair.source, text) for pair, text in found]


@pytest.mark.parametrize("language", SENTENCES)
def test_the_written_sentences_are_in_their_language(language):
    texts = [text for _, text in probed([language])]
    assert texts == SENTENCES[language]
    assert detect(" ".join(texts), ()).language == language


@pytest.mark.parametrize("code", ["en", "en-GB"])
def test_english_gets_the_english_sentences_whatever_the_tokenizer(code):
    assert probed([code], tokenizer=of_words(["a"])) == [(code, x) for x in probes.SENTENCES]


def test_a_multilingual_model_gets_each_probe_in_the_language_of_its_label():
    served = ("af", "ar", "de", "en", "ja", "ru", "zh-Hans", "zh-Hant", "zu")
    found = probed(list(served))
    assert {code for code, _ in found} == set(served) - {"af", "zu"}
    assert all(detect(text, served).language == code for code, text in found)


def test_each_direction_gets_its_own_language():
    found = probed(["en"], ["de"])
    assert found[:2] == [("en", probes.SENTENCES[0]), ("de", SENTENCES["de"][1])]


def test_another_language_gets_its_common_words():
    found = probed(["cs"])
    words = regex.findall(r"\p{L}+", " ".join(text for _, text in found).lower())
    assert len(words) > 50
    assert set(words) <= set(wordfreq.top_n_list("cs", 2000))
    assert found == probed(["cs"])


@pytest.mark.parametrize(("language", "script"), [("ka", "Georgian"), ("km", "Khmer")])
def test_a_language_with_no_word_list_gets_its_names_for_things(language, script):
    for _, text in probed([language]):
        assert regex.search(rf"\p{{{script}}}{{3}}", text)


@pytest.mark.parametrize("language", ["qaa", "de"])
def test_a_tokenizer_that_reads_nothing_else_gets_its_own_words(language):
    words = ["mira", "tolo", "zenu", "kaf"]
    found = probed([language], tokenizer=of_words(words))
    assert set(regex.findall(r"\w+", " ".join(text for _, text in found).lower())) == set(words)


def test_a_users_sample_is_labelled_with_its_language():
    directions = [
        Direction(sources=["en"], targets=["de"], prefix="there: "),
        Direction(sources=["de", "ru"], targets=["en"], prefix="back: "),
    ]
    texts = ["Привет, как дела?", "Der Hund schläft im Garten.", "The dog is asleep in the garden."]
    found = [(pair.source, pair.prefix) for pair, _ in sample_probes(directions, texts)]
    assert found == [("ru", "back: "), ("de", "back: "), ("en", "there: ")]
