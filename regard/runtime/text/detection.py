"""Tells which language a text is in, with Chromium's detector (CLD2).

The detector needs a sentence or so. A shorter text is judged by its script and its everyday words.
"""

import functools
from dataclasses import dataclass

import babel
import langcodes
import pycld2
import regex

from regard.errors import InputError
from regard.runtime.text.everyday_words import count_everyday_words, everyday_language
from regard.runtime.text.languages import closest, standard_code
from regard.runtime.text.writing_systems import UNSPACED

SAMPLE_CHARACTERS = 4000
# With less than this in a served language, a text counts as foreign.
MIN_SERVED_PERCENT = 25
# Past this many words, the detector does better than a list of words.
MAX_SHORT_WORDS = 8
_UNKNOWN = "un"
_CODES = {code for _, code in pycld2.LANGUAGES}

# The detector refuses control characters, and needs only the letters.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}']+")
_LATIN = regex.compile(r"\p{Latin}")
# Names look foreign in any language, so only words without a capital count as evidence.
_EVIDENCE = regex.compile(r"\b\p{Ll}++|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{3}|\p{Lo}++")
_LATIN_EVIDENCE = regex.compile(r"(?V1)(?<![\p{Latin}'])[\p{Ll}&&\p{Latin}]++(?!\p{Latin})")
_OTHER_LETTER = r"[\p{L}--[\p{Latin}\p{Common}]]"
# A lone letter is a symbol, as π is, or a part of an emoticon.
_OTHER_WORD = regex.compile(
    rf"(?V1){_OTHER_LETTER}[{_OTHER_LETTER}\p{{M}}ー]++|[\p{{Han}}\p{{Hangul}}]"
)
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_UNSPACED_TERM = regex.compile(rf"(?V1)\p{{Latin}}{UNSPACED}{{2}}|{UNSPACED}{{2}}\p{{Latin}}")
_SPANISH_MARKS = regex.compile(r"\s*+(?:¿[^?]++\?|¡[^!]++!)\s*+")
_NOT_ENGLISH = regex.compile(r"(?V1)[¿¡[\p{Latin}--\p{ASCII}]]")
_PRIVATE = regex.compile(r"q[a-t][a-z]")
# The script codes that Unicode's character data knows under other names.
_SCRIPTS = {
    "Hans": ["Hani"],
    "Hant": ["Hani"],
    "Jpan": ["Hani", "Hira", "Kana"],
    "Kore": ["Hang"],
}
# The commonest language of each alphabet that several share.
_COMMONEST = ("ru", "ar", "hi", "he", "bn", "am", "bo")


@dataclass(frozen=True)
class Detection:
    language: str
    confidence: int
    """This percentage of the text is in the language; it is 0 where there is no sign."""


@dataclass(frozen=True)
class _Guess:
    code: str
    percent: int


def detect(text: str, served: tuple[str, ...]) -> Detection:
    """Return the served language that fits best, unless the text is clearly in another."""
    sample = _sample(text)
    if words := _in_another_script(sample):
        return _detect_by_script(words, served)
    guesses = _guess(sample, bestEffort=True)
    if listed := _by_everyday_words(text, sample, guesses):
        return Detection(closest(listed.code, served) or listed.code, listed.percent)
    if found := _first_served(guesses, served):
        return found
    if guesses and (not served or _clearly_foreign(text, sample, guesses[0], served)):
        return Detection(guesses[0].code, guesses[0].percent)
    return _by_hint(sample, served)


def not_served(language: str) -> InputError:
    """Make the error for a text that is clearly in a language that no model reads."""
    name = babel.Locale("en").languages.get(language.partition("-")[0], "another language")
    return InputError(
        f"The text is in {name} ({language}), which is not served as a source for "
        "this target; if that is wrong, set source."
    )


def _in_another_script(sample: str) -> str:
    """Return the words in non-Latin letters, if they are the text and not just names in it."""
    words = " ".join(_OTHER_WORD.findall(sample))
    # A character that is a syllable says as much as two letters.
    weight = len(words) - words.count(" ") + len(_SYLLABLE.findall(words))
    latin = len(_LATIN.findall(sample))
    if _UNSPACED_TERM.search(sample):  # as `iPhone很好用`; a Latin-script text would space it off
        return words if 2 * weight >= latin else ""
    if _LATIN_EVIDENCE.search(sample) or _LATIN.match(sample.lstrip()):
        return words if weight > 2 * latin and len(_EVIDENCE.findall(words)) > 1 else ""
    return words if weight >= latin else ""


def _detect_by_script(words: str, served: tuple[str, ...]) -> Detection:
    """Detect a language by its script, which rules out others even in a few letters."""
    guesses = _guess(words, bestEffort=True)
    sure = bool(guesses and _guess(words))
    if (not sure or guesses[0].code == "zh-Hant") and _is_simplified_chinese(words):
        guesses = [_Guess("zh", guesses[0].percent if guesses else 0)]
    if found := _first_served(guesses, served):
        return found
    fitting = tuple(code for code in served if _may_write(code, words))
    if fitting and not (sure and len(_EVIDENCE.findall(words)) > 1):
        return _by_hint(words, fitting)
    usual = next((code for code in _COMMONEST if _may_write(code, words)), None)
    if usual and not sure:
        guesses = _guess(words, bestEffort=True, hintLanguage=usual) or [_Guess(usual, 0)]
        return Detection(guesses[0].code, guesses[0].percent // 2)
    return Detection(guesses[0].code, guesses[0].percent) if guesses else _by_hint(words, served)


def _is_simplified_chinese(words: str) -> bool:
    """Recognize simplified Chinese, which the detector may call traditional or Japanese."""
    return _may_write("zh", words) and b"?" not in words.encode("gb2312", "replace")


def _may_write(language: str, words: str) -> bool:
    letters = _letters_of(language)
    return letters is None or bool(letters.fullmatch(words))


@functools.lru_cache(maxsize=1024)
def _letters_of(language: str) -> regex.Pattern[str] | None:
    """Build a pattern for text in a language's script. A private language may have any."""
    if _PRIVATE.match(language):
        return None
    script = langcodes.get(language).maximize().script or "Latn"
    letters = "".join(rf"\p{{scx={each}}}" for each in _SCRIPTS.get(script, [script]))
    try:
        return regex.compile(rf"[{letters}\p{{M}} ]+")
    except regex.error:  # a code for a style or a mix of scripts, which no character has
        return None


def _by_everyday_words(text: str, sample: str, guesses: list[_Guess]) -> _Guess | None:
    """Guess a short text's language from its words, or from Spanish's opening marks."""
    if len(words := sample.lower().split()) > MAX_SHORT_WORDS:
        return None
    spanish = words and _SPANISH_MARKS.fullmatch(text, endpos=SAMPLE_CHARACTERS)
    if not (code := "es" if spanish else everyday_language(words)):
        return None
    # Neighbouring languages share words, so the detector decides wherever it is sure.
    if guesses and (guesses[0].code == code or (len(words) > 3 and _guess(sample))):
        return guesses[0]
    return _Guess(code, 50 * max(count_everyday_words(words, code), 1) // len(words))


def _first_served(guesses: list[_Guess], served: tuple[str, ...]) -> Detection | None:
    for guess in guesses:
        if guess.percent >= MIN_SERVED_PERCENT and (code := closest(guess.code, served)):
            return Detection(code, guess.percent)
    return None


def _clearly_foreign(text: str, sample: str, guess: _Guess, served: tuple[str, ...]) -> bool:
    """Tell whether the detector keeps to its guess when told to expect a served language."""
    evidence = len(_EVIDENCE.findall(sample))
    if evidence > 1 and _guess(sample):
        leaning = _guess(sample, hintLanguageHTTPHeaders=",".join(served[:4]))
        return not (leaning and closest(leaning[0].code, served))
    # It is not sure, so the text must show a sign of its own. Loanwords have accents too.
    accented = _NOT_ENGLISH.search(text, endpos=SAMPLE_CHARACTERS)
    listed = count_everyday_words(sample.lower().split(), guess.code)
    if not ((evidence > 1 and accented) or (evidence and listed and len(sample.split()) > 1)):
        return False
    return not _by_hint(sample, served).confidence


def _by_hint(sample: str, served: tuple[str, ...]) -> Detection:
    """Pick a served language for a text too short to tell, by what the detector accepts."""
    fallback = "en" if "en" in served or not served else served[0]
    for code in dict.fromkeys([fallback, *served]):
        hinted = code in _CODES and _guess(sample, bestEffort=True, hintLanguage=code)
        if hinted and hinted[0].code == code:
            return Detection(code, hinted[0].percent // 2)
    return Detection(fallback, 0)


def _sample(text: str) -> str:
    return _NOT_LETTERS.sub(" ", text[:SAMPLE_CHARACTERS].replace("\u2019", "'"))


def _guess(sample: str, **options: object) -> list[_Guess]:
    """Guess up to three languages, the main one first, or none where the detector is not sure."""
    reliable, _, found = pycld2.detect(sample, isPlainText=True, **options)
    return [
        _Guess(standard_code(code), percent)
        for _, code, percent, _ in found
        if code != _UNKNOWN and (reliable or options.get("bestEffort"))
    ]


def language_other_than(text: str, expected: str) -> str | None:
    """Return the language that the detector is sure of even when told to expect another."""
    sample = _sample(text)
    guesses = _guess(sample)
    if not guesses or guesses[0].percent < 90 or closest(guesses[0].code, (expected,)):
        return None
    if expected.partition("-")[0] not in _CODES:  # it would take the language for its nearest
        return None
    leaning = _guess(sample, hintLanguageHTTPHeaders=expected)
    return guesses[0].code if leaning and leaning[0].code == guesses[0].code else None
