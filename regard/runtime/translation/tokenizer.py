"""Converts text to a model's tokens and back, and tells what its vocabulary can spell."""

import functools
import string
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import regex
import tokenizers

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.protection import GAP, GRAPHEME, UNKNOWN, Found
from regard.runtime.text.traced import Edit, Span
from regard.runtime.text.writing_systems import DIRECTION_MARK, UNSPACED

# What is longer is data, and no text written without spaces.
MAX_WORD_CHARACTERS = 10_000
# As in Unicode's stream-safe format. Normalizing a run of marks takes quadratic time.
MAX_MARKS = 30
CACHED_CHARACTERS = 64
# The pieces numbered after this one take part in splitting a text, but the model has no embedding
# for them, and reads each as `<unk>`. No text matches it, since it has spaces.
END_OF_VOCABULARY = "<end of vocabulary>"

IN_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}\xad\u200c\u200d]--{UNSPACED}]"
_UNIT = rf"{IN_WORD}++| {{2,}}|(?! ){GRAPHEME}"
_ANY_UNIT = regex.compile(_UNIT, regex.V1)
# Where a vocabulary spells any ASCII word, only the rest is in doubt.
_DOUBTFUL = regex.compile(
    rf"[a-zA-Z0-9]{{1,{MAX_WORD_CHARACTERS}}}+(?!{IN_WORD})(*SKIP)(*FAIL)|{_UNIT}", regex.V1
)
_NOT_LATIN = regex.compile(rf"(?V1)[[\p{{L}}--[\p{{Latin}}\p{{Common}}]]{UNSPACED}]")
# Tokenizers rewrite these without a trace: ² to 2, and ™ to TM.
_SYMBOL = regex.compile(r"[\p{S}\p{No}\p{Nl}\p{Cc}\p{Co}\p{Cn}]")
_INVISIBLE = regex.compile(rf"[\xad\u200b\u2060\ufeff]|{DIRECTION_MARK}")
_TOO_MANY_MARKS = regex.compile(rf"\p{{M}}{{{MAX_MARKS + 1}}}")
_ACCENTS = regex.compile(r"\p{Mn}")
# Without its mark, a kana is another syllable.
_MARKS_MATTER = regex.compile(UNSPACED, regex.V1)
# Arabic and Hebrew are mostly written without their vowel marks, and the tatweel only stretches.
_OPTIONAL_MARKS = regex.compile(r"(?V1)[\p{Mn}&&[\u0591-\u05c7\u064b-\u0652\u0670]]|\u0640")
_PLAIN = {
    **dict.fromkeys(map(ord, "\u2018\u2019\u201a\u2032\u02bc"), "'"),
    **dict.fromkeys(map(ord, "“”„«»\u2033"), '"'),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"), "-"),
    ord("…"): "...",
    ord("œ"): "oe",
    ord("æ"): "ae",
    ord("ß"): "ss",
}


class Tokenizer:
    def __init__(self, definition: str, language_tokens: Mapping[str, int] | None = None) -> None:
        self._starts = {code: [token] for code, token in (language_tokens or {}).items()}
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._end = self._tokenizer.token_to_id(END_OF_VOCABULARY)
        added = self._tokenizer.get_added_tokens_decoder()
        self._special_tokens = {id: token.content for id, token in added.items() if token.special}
        # No vocabulary has this character of a private plane, though bytes can spell it.
        self._unknown = set(self._bare("\U0010fffd")) & self._special_tokens.keys()
        self._any_special_token = regex.compile(
            "|".join(map(regex.escape, self._special_tokens.values()))
        )
        self._known_forms = functools.lru_cache(maxsize=4096)(self._readable_form)
        self._prefixes: dict[tuple[str, str], list[int]] = {}
        spells_ascii = self.spells(string.ascii_letters + string.digits)
        self._units = _DOUBTFUL if spells_ascii else _ANY_UNIT

    def encode(self, text: str, language: str) -> list[int]:
        """Encode a text with the special tokens that the model expects for this language."""
        return [*self._starts.get(language, ()), *self._embedded(self._tokenizer.encode(text).ids)]

    def encode_prefix(self, prefix: str, language: str) -> list[int]:
        """Encode a task's prefix with no sentence. A model has few of them, so all are cached."""
        if (prefix, language) not in self._prefixes:
            self._prefixes[prefix, language] = self.encode(prefix, language)
        return list(self._prefixes[prefix, language])

    def decode(self, tokens: Sequence[int], mark_unknown: bool = False) -> str:
        if self._end is not None:  # a model may have spare outputs, which stand for nothing
            tokens = [each for each in tokens if each < self._end]
        if not mark_unknown or self._unknown.isdisjoint(tokens):
            return str(self._tokenizer.decode(tokens))
        kept = [
            each for each in tokens if each in self._unknown or each not in self._special_tokens
        ]
        text = self._tokenizer.decode(kept, skip_special_tokens=False)
        return str(text.replace(self._special_tokens[min(self._unknown)], UNKNOWN))

    def count(self, text: str) -> int:
        """Count a text's tokens in mid-sentence. An unknown one counts for many."""
        return sum(len(text) + 1 if each in self._unknown else 1 for each in self._bare(f" {text}"))

    def spells(self, text: str) -> bool:
        tokens = self._bare(text)
        if not tokens or not self._unknown.isdisjoint(tokens):
            return False
        return not _SYMBOL.search(text) or self.decode(tokens).strip().lower() == text.lower()

    def readable(self, unit: str) -> str | None:
        """Return a word or mark as the model can read it, or None if it must be protected."""
        if unit.isspace():
            return " "
        if len(unit) <= CACHED_CHARACTERS:
            return self._known_forms(unit)
        return self._readable_form(unit) if len(unit) <= MAX_WORD_CHARACTERS else None

    def name(self, token: int) -> str:
        return str(self._tokenizer.id_to_token(token))

    def find_special_tokens(self, view: str) -> Iterator[Found]:
        """Find the model's own special tokens in a view, which it would otherwise obey."""
        return (
            Found(each.span(), "word") for each in self._any_special_token.finditer(view) if each[0]
        )

    def find_unreadable(self, view: str, latin_only: bool) -> Iterator[Found]:
        for unit in interruptible(self._units.finditer(view)):
            foreign = latin_only and _NOT_LATIN.match(unit[0])
            if unit[0][0] != GAP and (foreign or self.readable(unit[0]) is None):
                yield Found(unit.span(), "word" if unit[0][0].isalnum() else "symbol")

    def simplify(self, view: str) -> Iterator[Edit]:
        """Yield edits that turn words and marks into forms that the model can read."""
        for unit in self._units.finditer(view):
            if (form := self.readable(unit[0])) not in (None, unit[0]):
                yield Edit(*unit.span(), form or "")

    def source_spans(self, text: str, language: str) -> list[Span]:
        """Return the span of characters of each token that `encode` gives."""
        spans = list(self._tokenizer.encode(text).offsets)
        return [(0, 0), *spans] if language in self._starts else spans

    def target_spans(self, tokens: Sequence[int], mark_unknown: bool) -> list[Span]:
        """Return each token's span in the decoded text."""
        ends = [len(self.decode(tokens[: n + 1], mark_unknown)) for n in range(len(tokens))]
        # A character that is spelled in bytes is longer while some of them are still to come.
        ends = list(accumulate(reversed(ends), min))[::-1]
        return list(zip([0, *ends], ends, strict=False))

    def _bare(self, text: str) -> list[int]:
        return self._embedded(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _embedded(self, tokens: list[int]) -> list[int]:
        if self._end is None or (unknown := self._tokenizer.token_to_id("<unk>")) is None:
            return tokens
        return [each if each < self._end else unknown for each in tokens]

    def _readable_form(self, unit: str) -> str | None:
        if _TOO_MANY_MARKS.search(visible := _INVISIBLE.sub("", unit)):
            return None
        if not (clean := unicodedata.normalize("NFC", visible)):
            return ""
        forms = [clean]
        if not clean[0].isupper():  # a name keeps its spelling; a common word may lose its accents
            plain = _OPTIONAL_MARKS.sub("", clean.translate(_PLAIN))
            forms.append(plain)
            if (clean.isalpha() or _OPTIONAL_MARKS.search(clean)) and not _MARKS_MATTER.search(
                plain
            ):
                forms.append(_ACCENTS.sub("", unicodedata.normalize("NFD", plain)))
        return next(filter(self.spells, forms), None)
