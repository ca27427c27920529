"""Tells which language a text is in, with Chromium's detector (CLD2)."""

from dataclasses import dataclass

import pycld2
import regex

from regard.errors import InputError
from regard.runtime.text.languages import closest, standard_code

SAMPLE_CHARACTERS = 4000
# With less than this in a served language, a text counts as foreign.
MIN_SERVED_PERCENT = 25
_UNKNOWN = "un"
_CODES = {code for _, code in pycld2.LANGUAGES}

# The detector refuses control characters, and needs only the letters.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}']+")
_LATIN = regex.compile(r"\p{Latin}")
# Names look foreign in any language, so only words without a capital count as evidence.
_EVIDENCE = regex.compile(r"\b\p{Ll}++|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{3}|\p{Lo}++")


@dataclass(frozen=True)
class Detection:
    language: str
    confidence: int
    """The percentage of the text that is in this language; 0 where it gives no sign."""


@dataclass(frozen=True)
class _Guess:
    code: str
    name: str
    percent: int


def detect(text: str, served: tuple[str, ...]) -> Detection:
    """The served language that fits best, unless the text is clearly in another."""
    return _detect(text, served)[0]


def choose_source(text: str, served: tuple[str, ...]) -> Detection:
    detection, name = _detect(text, served)
    if detection.language not in served:
        raise InputError(
            f"The text is in {name} ({detection.language}), which is not served as a source for "
            "this target; if that is wrong, set source."
        )
    return detection


def is_clearly_english(text: str) -> bool:
    guesses = _guess(_sample(text))
    return bool(guesses) and guesses[0].code == "en"


def _detect(text: str, served: tuple[str, ...]) -> tuple[Detection, str]:
    sample = _sample(text)
    guesses = _guess(sample, bestEffort=True)
    for guess in guesses:
        if guess.percent >= MIN_SERVED_PERCENT and (code := closest(guess.code, served)):
            return Detection(code, guess.percent), guess.name
    if guesses and (not served or _clearly_foreign(sample, guesses, served)):
        return Detection(guesses[0].code, guesses[0].percent), guesses[0].name
    # Too short to tell: take a served language that the detector accepts as a hint, or the first.
    fallback = "en" if "en" in served or not served else served[0]
    for code in dict.fromkeys([fallback, *served]):
        hinted = code in _CODES and _guess(sample, bestEffort=True, hintLanguage=code)
        if hinted and hinted[0].code == code:
            return Detection(code, hinted[0].percent // 2), ""
    return Detection(fallback, 0), ""


def _clearly_foreign(sample: str, guesses: list[_Guess], served: tuple[str, ...]) -> bool:
    if len(_EVIDENCE.findall(sample)) < 2:
        return False
    if not _LATIN.search(sample):
        return not any(closest(each.code, served) for each in guesses)
    leaning = _guess(sample, hintLanguageHTTPHeaders=",".join(served[:4]))
    return bool(_guess(sample)) and not (leaning and closest(leaning[0].code, served))


def _sample(text: str) -> str:
    return _NOT_LETTERS.sub(" ", text[:SAMPLE_CHARACTERS])


def _guess(sample: str, **options: object) -> list[_Guess]:
    """Up to three languages, the main one first; none where the detector is not sure."""
    reliable, _, found = pycld2.detect(sample, isPlainText=True, **options)
    return [
        _Guess(standard_code(code), name.replace("_", " ").title(), percent)
        for name, code, percent, _ in found
        if code != _UNKNOWN and (reliable or options.get("bestEffort"))
    ]


def is_clearly_in(text: str, language: str, rather_than: str) -> bool:
    """Whether the detector is sure of this language, even when it is told to expect the other."""
    sample = _sample(text)
    guesses = _guess(sample)
    if not guesses or guesses[0].percent < 90 or not closest(guesses[0].code, (language,)):
        return False
    leaning = _guess(sample, hintLanguageHTTPHeaders=rather_than)
    return bool(leaning) and leaning[0].code == guesses[0].code
