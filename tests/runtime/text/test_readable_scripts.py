"""What a vocabulary can read and write in scripts other than Latin."""

import tokenizers
from tokenizers import decoders, models

from regard.runtime.text.traced import Traced
from regard.runtime.translation.tokenizer import Tokenizer


def of_letters(letters):
    pieces = [(piece, -1.0) for piece in ["<unk>", " ", *letters]]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces, 0, False))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    return Tokenizer(tokenizer.to_str())


def read(tokenizer, text, latin_only=False):
    """Return what the model gets, and what is protected."""
    protected = [text[slice(*each.span)] for each in tokenizer.find_unreadable(text, latin_only)]
    return Traced.of(text).edit(tokenizer.simplify(text)).text, protected


def test_arabic_is_read_without_the_marks_that_the_vocabulary_lacks():
    tokenizer = of_letters("مرحباجيل")
    assert read(tokenizer, "مَرْحَبًا جمـــيل") == ("مرحبا جميل", [])
    assert read(tokenizer, "\u200fجميل\u200e") == ("جميل", [])


def test_a_kana_does_not_lose_its_voicing_mark():
    assert read(of_letters("かき"), "かぎ") == ("かぎ", ["ぎ"])


def test_a_long_vowel_is_protected_with_its_word_in_a_latin_text():
    assert "".join(read(of_letters("aコヒー"), "a コーヒー", latin_only=True)[1]) == "コーヒー"


def test_the_bytes_of_a_character_stay_within_it():
    pieces = [("<unk>", 0.0), *((f"<0x{byte:02X}>", -1.0) for byte in range(256))]
    definition = tokenizers.Tokenizer(models.Unigram(pieces, 0, True))
    definition.decoder = decoders.ByteFallback()
    tokenizer = Tokenizer(definition.to_str())
    spans = tokenizer.target_spans(tokenizer.encode("東京", "ja"), mark_unknown=True)
    assert spans == [(0, 1), (1, 1), (1, 1), (1, 2), (2, 2), (2, 2)]
