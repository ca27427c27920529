"""Chooses the texts that a translator is checked and calibrated on, each in its source language."""

import random
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import babel
import langcodes
import regex
import wordfreq

from regard.export import probes
from regard.export.translation.probe_sentences import SENTENCES
from regard.export.translation.source import TranslatorSource
from regard.export.translation.vocabularies import embedded_vocabulary
from regard.manifest import Direction
from regard.runtime.text.detection import detect
from regard.runtime.text.languages import LanguagePair, closest
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.text.writing_systems import UNSPACED
from regard.runtime.translation.tokenizer import Tokenizer

Probe = tuple[LanguagePair, str]

# A made-up sentence is about as long as the English one in its place.
WORD_COUNTS = [len(sentence.split()) for sentence in probes.SENTENCES]
COMMON_WORDS = 2000
# A tokenizer that cannot read this share of a text was made for another language or script.
MIN_READABLE_SHARE = 0.8
_INNER_SPACE = regex.compile(rf"(?<={UNSPACED}) (?={UNSPACED})", regex.V1)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")


def built_in_probes(source: TranslatorSource, reader: Tokenizer) -> list[Probe]:
    """Sentences from short to long. They take the model's directions and languages in turn."""
    directions, found = source.languages.directions, []
    for n in range(len(WORD_COUNTS)):
        direction = directions[n % len(directions)]
        languages = _probed_languages(direction.sources, reader)
        language = languages[n % len(languages)]
        found.append((_pair(direction, language, n), _sentences(language, source, reader)[n]))
    return found


def sample_probes(directions: Sequence[Direction], sentences: Sequence[str]) -> list[Probe]:
    """The user's sentences from short to long, each for a direction that reads its language."""
    served = tuple(dict.fromkeys(code for each in directions for code in each.sources))
    found = []
    for n, sentence in enumerate(sorted(sentences, key=len)):
        if (language := detect(sentence, served).language) not in served:
            language = "en" if "en" in served else served[0]
        fitting = [each for each in directions if language in each.sources]
        found.append((_pair(fitting[n % len(fitting)], language, n), sentence))
    return found


def _pair(direction: Direction, language: str, turn: int) -> LanguagePair:
    targets = direction.targets
    return LanguagePair(language, targets[-turn % len(targets)], direction.prefix)


def _probed_languages(sources: Sequence[str], reader: Tokenizer) -> list[str]:
    """Of several source languages, those with written sentences, in their order of preference."""
    written = (
        code
        for language, sentences in SENTENCES.items()
        if (code := closest(language, tuple(sources))) and _readable(sentences, reader)
    )
    return list(dict.fromkeys([*({"en"} & {*sources}), *written])) or list(sources)


def _sentences(language: str, source: TranslatorSource, reader: Tokenizer) -> list[str]:
    """The most natural text in a language that the tokenizer can read."""
    if closest(language, ("en",)):
        return probes.SENTENCES
    for sentences in _candidates(language):
        if readable := _readable(sentences, reader):
            return readable
    return _compose(_own_words(source, reader)) or probes.SENTENCES


def _candidates(language: str) -> Iterator[list[str]]:
    if code := closest(language, tuple(SENTENCES)):
        yield SENTENCES[code]
    if code := closest(language, tuple(sorted(wordfreq.available_languages()))):
        words = wordfreq.top_n_list(code, COMMON_WORDS)
        yield _compose([word for word in words if _WORD.fullmatch(word)])
    yield _compose(_locale_words(language))


def _readable(sentences: Sequence[str], reader: Tokenizer) -> list[str]:
    """The sentences as the runtime would give them to the model; none if too much is lost."""
    kept = []
    for sentence in sentences:
        unreadable = reader.find_unreadable(sentence, latin_only=False)
        view = Traced.of(sentence).edit(Edit(*each.span, "") for each in unreadable)
        kept.append(" ".join(view.edit(reader.simplify(view.text)).text.split()))
    enough = sum(map(len, kept)) >= MIN_READABLE_SHARE * sum(map(len, sentences))
    return kept if enough and all(kept) else []


def _locale_words(language: str) -> list[str]:
    """What CLDR calls the days, months, countries and languages in a language."""
    tag = langcodes.get(language)
    try:
        locale = babel.Locale(tag.language or "", script=tag.script)
    except (babel.UnknownLocaleError, ValueError):
        return []
    if not locale.territories:  # its days and months would be the root locale's, as `M01`
        return []
    tables = locale.days["format"]["wide"], locale.months["format"]["wide"]
    names = chain.from_iterable(x.values() for x in (*tables, locale.territories, locale.languages))
    return list(names)


def _own_words(source: TranslatorSource, reader: Tokenizer) -> list[str]:
    """The tokenizer's first pieces, which are mostly its commonest. Whole words come first."""
    numbers = sorted(embedded_vocabulary(source.tokenizer).values())
    pieces = (reader.decode([number]).strip() for number in numbers)
    words = dict.fromkeys(islice(filter(_WORD.fullmatch, pieces), COMMON_WORDS))
    return sorted(words, key=lambda word: reader.count(word) > 1 or len(word) == 1)


def _compose(words: Sequence[str]) -> list[str]:
    """Sentences of words drawn by Zipf's law from a list, commonest first. Always the same."""
    if not words:
        return []
    generator, weights = random.Random(0), [1 / (rank + 3) for rank in range(len(words))]
    drawn = (" ".join(generator.choices(words, weights, k=count)) for count in WORD_COUNTS)
    return [_INNER_SPACE.sub("", f"{each[0].title()}{each[1:]}.") for each in drawn]
