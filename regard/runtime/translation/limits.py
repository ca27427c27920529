"""Keeps an answer's size in proportion to its request's."""

from regard.errors import LimitError

# A translation with seven alternatives has about ten characters for each of its source's.
CHARACTERS_PER_SOURCE_CHARACTER = 16
SPARE_CHARACTERS = 1_000_000
# News text has about 500,000 in its 100,000 characters.
MAX_ATTENTION_WEIGHTS = 4_000_000


class AnswerBudget:
    """Counts what one request's answer will hold, as early as each part is known."""

    def __init__(self, source_characters: int) -> None:
        self._most = SPARE_CHARACTERS + CHARACTERS_PER_SOURCE_CHARACTER * source_characters
        self._expected = self._written = self._weights = 0

    def expect(self, characters: int) -> None:
        """Count what is certain to be written, such as a glossary's translations."""
        self._expected += characters
        self._check(self._expected)

    def write(self, characters: int) -> None:
        self._written += characters
        self._check(self._written)

    def attend(self, words: int) -> None:
        """Count a sentence's attention, which has a weight for each pair of its words."""
        self._weights += words * words
        if self._weights > MAX_ATTENTION_WEIGHTS:
            raise LimitError(
                f"The answer would be past the limit of {MAX_ATTENTION_WEIGHTS} attention weights; "
                "send less text, or shorter sentences."
            )

    def _check(self, characters: int) -> None:
        if characters > self._most:
            raise LimitError(
                f"The answer would be past the limit of {self._most} characters for this text; "
                "ask for fewer alternatives, or shorten the glossary's translations."
            )
