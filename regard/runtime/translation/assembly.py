"""Puts a document's translated sentences back into its layout."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.detection import Detection
from regard.runtime.text.document import Document, Sentence
from regard.runtime.text.markup import SLOT
from regard.runtime.text.protection import ProtectedSpan
from regard.runtime.text.traced import Span
from regard.runtime.translation.alignment import SentenceAttention, Word

QUOTED_CHARACTERS = 40
# They put no space between sentences. Thai has none between words, but one there.
UNSPACED_LANGUAGES = {"zh", "ja", "yue", "cmn", "wuu", "lzh"}

# Unlike `writing_systems.UNSPACED`, which is about words, this has the marks that end a sentence.
_UNSPACED_SENTENCE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3000-\u303f\uff00-\uff65]"
)
_SLOTS = regex.compile(rf"{SLOT}(\d+){SLOT}")


@dataclass(frozen=True)
class Finished:
    """Carries one sentence's translation, ready to go into its document."""

    sentence: Sentence
    text: str
    alternatives: list[str]
    doubts: list[str]
    """Each completes "The sentence ...", and becomes a warning."""
    attention: SentenceAttention | None
    """Its offsets on the target's side are into `text`."""


@dataclass(frozen=True)
class Translated:
    """Carries a text's translation, or in a stream a sentence's with the layout before it."""

    text: str
    alternatives: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    detected: Detection | None = None
    sentences: list[SentenceAttention] = field(default_factory=list)
    """This is filled only where attention was asked for."""
    consumed: int = 0
    """This many of the source's characters have been translated so far."""


class Assembly:
    """Puts one document's sentences back into its layout, in order."""

    def __init__(
        self, document: Document, detected: Detection | None, span: Span | None = None
    ) -> None:
        """Assemble the document or, with a `span`, one of its subflows, such as an attribute."""
        self._document, self._detected = document, detected
        subflows = [] if span else document.markup.subflows
        self._subflows = [Assembly(document, None, each) for each in interruptible(subflows)]
        body_start = subflows[-1][1] + 1 if subflows else 0
        self._start, self._end = span or (body_start, len(document.text))
        self._read, self._written, self._consumed = self._start, 0, 0
        self._previous: Finished | None = None
        self.parts: list[Translated] = []

    def add(self, finished: Finished) -> None:
        document, (start, end) = self._document, finished.sentence.span
        if start < self._start:  # it goes out with the tag that it belongs to
            index = bisect_right(document.markup.subflows, start, key=lambda span: span[0]) - 1
            self._subflows[index].add(finished)
            return
        layout = document.kept((self._read, start))
        if self._previous:
            layout = _spaced(layout, self._previous, finished)
        first, last = document.original_span((start, end))
        quoted = document.original[first : min(last, first + QUOTED_CHARACTERS)]
        self._consumed = max(self._consumed, last)
        attention = [_located(finished.attention, document)] if finished.attention else []
        part = Translated(
            layout + finished.text,
            [layout + each for each in finished.alternatives],
            [f"The sentence at character {first}, {quoted!r}, {x}." for x in finished.doubts],
            None if self._previous else self._detected,
            [_shifted(each, len(layout)) for each in attention],
            self._consumed,
        )
        self.parts.append(self._next(part))
        self._read, self._previous = end, finished

    def close(self) -> None:
        """Append the text after the last sentence to that sentence's part."""
        rest = self._next(Translated(self._document.kept((self._read, self._end))))
        last = self.parts.pop() if self.parts else Translated("", detected=self._detected)
        self.parts.append(
            Translated(
                last.text + rest.text,
                [each + rest.text for each in last.alternatives],
                last.warnings + rest.warnings,
                last.detected,
                last.sentences + rest.sentences,
                len(self._document.original),
            )
        )

    def whole(self) -> Translated:
        self.close()
        parts = self.parts
        versions = (
            "".join(
                part.alternatives[n] if n < len(part.alternatives) else part.text for part in parts
            )
            for n in range(max(len(part.alternatives) for part in parts))
        )
        return Translated(
            "".join(part.text for part in parts),
            list(versions),
            [warning for part in parts for warning in part.warnings],
            self._detected,
            [sentence for part in parts for sentence in part.sentences],
            parts[-1].consumed,
        )

    def _next(self, part: Translated) -> Translated:
        """Fill in a part's subflows, and count its offsets from the text's start."""
        if self._subflows and SLOT in part.text:
            part = self._filled(part)
        sentences = [_shifted(each, self._written) for each in part.sentences]
        self._written += len(part.text)
        return replace(part, sentences=sentences)

    def _filled(self, part: Translated) -> Translated:
        texts, warnings, sentences = {}, list(part.warnings), list[SentenceAttention]()
        ends, growth = [0], [0]
        for slot in interruptible(_SLOTS.finditer(part.text)):
            subflow = self._subflows[int(slot[1])].whole()
            texts[slot[0]] = subflow.text
            warnings += subflow.warnings
            sentences += [_shifted(each, slot.start() + growth[-1]) for each in subflow.sentences]
            ends.append(slot.end())
            growth.append(growth[-1] + len(subflow.text) - len(slot[0]))
        text, *others = (
            _SLOTS.sub(lambda slot: texts[slot[0]], each)
            for each in (part.text, *part.alternatives)
        )

        def moved(word: Word) -> Word:
            start, end = (x + growth[bisect_right(ends, x) - 1] for x in (word.start, word.end))
            return Word(text[start:end], start, end)

        own = [replace(each, target=list(map(moved, each.target))) for each in part.sentences]
        return Translated(text, others, warnings, part.detected, own + sentences, part.consumed)


def _spaced(layout: str, previous: Finished, following: Finished) -> str:
    """Adapt the layout between two sentences: a space only if the target's script has one."""
    document, before, after = following.sentence.document, previous.sentence, following.sentence
    span = before.span[1], after.span[0]
    protected_spans = document.protected_in(span)
    bare = "".join(protected.text for protected in protected_spans)
    if not document.target or layout.replace(" ", "") != bare.replace(" ", ""):
        return layout  # it has structure or words of its own
    if regex.split("[-_]", document.target)[0] not in UNSPACED_LANGUAGES:
        edges = before.view.text[-2:] + after.view.text[:1]
        if not _UNSPACED_SENTENCE.search(edges):
            return layout
        if _has_space(layout, protected_spans) or _is_label(before, after):
            return layout
        cut = next((each.span[0] for each in protected_spans if each.role == "open"), span[1])
        return f"{document.kept((span[0], cut))} {document.kept((cut, span[1]))}"
    # Markdown's emphasis needs the space, and so do sentences that came back untranslated.
    is_needed = {"*", "_", "~"} & {previous.text[-1:], bare[:1], bare[-1:], following.text[:1]}
    if is_needed or not _UNSPACED_SENTENCE.search(previous.text + following.text):
        return layout
    return bare


def _has_space(layout: str, protected_spans: Sequence[ProtectedSpan]) -> bool:
    has_own = len(layout) > sum(len(protected.text) for protected in protected_spans)
    return has_own or any(protected.role == "space" for protected in protected_spans)


def _is_label(before: Sentence, after: Sentence) -> bool:
    """Tell whether only a tag ends the first of two texts, so a style sheet sets them apart."""
    has_tag = before.view.origins[-1, 1] < after.view.origins[0, 0]
    return bool(has_tag) and before.view.text[-1].isalnum()


def _located(attention: SentenceAttention, document: Document) -> SentenceAttention:
    """Move the source's words to where they stand in the text that the user sent."""
    spans = (document.original_span((each.start, each.end)) for each in attention.source)
    return replace(attention, source=[Word(document.original[a:b], a, b) for a, b in spans])


def _shifted(attention: SentenceAttention, offset: int) -> SentenceAttention:
    words = [Word(each.text, each.start + offset, each.end + offset) for each in attention.target]
    return replace(attention, target=words)
