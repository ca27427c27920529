"""Puts a document's translated sentences back into its layout."""

from dataclasses import dataclass, field, replace

from regard.runtime.text.detection import Detection
from regard.runtime.text.document import Document, Sentence
from regard.runtime.translation.alignment import SentenceAttention, Word

QUOTED_CHARACTERS = 40


@dataclass(frozen=True)
class Finished:
    """One sentence's translation."""

    sentence: Sentence
    text: str
    alternatives: list[str]
    doubts: list[str]
    """Each completes "The sentence ...", and becomes a warning."""
    attention: SentenceAttention | None
    """With offsets into `text` on the target's side."""


@dataclass(frozen=True)
class Translated:
    """A text's translation, or in a stream a sentence's with the layout before it."""

    text: str
    alternatives: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    detected: Detection | None = None
    sentences: list[SentenceAttention] = field(default_factory=list)
    """Where attention was asked for."""
    consumed: int = 0
    """How many of the source's characters have been translated so far."""


class Assembly:
    """Puts one document's sentences back into its layout, in order."""

    def __init__(self, document: Document, detected: Detection | None) -> None:
        self._document, self._detected = document, detected
        self._read = self._written = 0
        self.parts: list[Translated] = []

    def add(self, finished: Finished) -> None:
        start, end = finished.sentence.span
        layout = self._document.kept((self._read, start))
        quoted = self._document.text[start : min(end, start + QUOTED_CHARACTERS)]
        offset = self._written + len(layout)
        self.parts.append(
            Translated(
                layout + finished.text,
                [layout + each for each in finished.alternatives],
                [
                    f"The sentence at character {start}, {quoted!r}, {doubt}."
                    for doubt in finished.doubts
                ],
                None if self._read else self._detected,
                [_shifted(finished.attention, offset)] if finished.attention else [],
                end,
            )
        )
        self._read, self._written = end, offset + len(finished.text)

    def close(self) -> None:
        """What follows the last sentence goes out with it."""
        length = len(self._document.text)
        rest = self._document.kept((self._read, length))
        last = self.parts.pop() if self.parts else Translated("", detected=self._detected)
        others = [each + rest for each in last.alternatives]
        self.parts.append(
            replace(last, text=last.text + rest, alternatives=others, consumed=length)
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


def _shifted(attention: SentenceAttention, offset: int) -> SentenceAttention:
    words = [Word(each.text, each.start + offset, each.end + offset) for each in attention.target]
    return replace(attention, target=words)
