"""What a translator's checkpoint gives, whichever library saved it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tokenizers
from numpy.typing import NDArray

from regard.export.translation.languages import Languages
from regard.manifest import Generation
from regard.models.encoder_decoder import EncoderDecoder
from regard.runtime.devices.traits import BUCKETS
from regard.runtime.text.languages import LanguagePair

MAX_SOURCE_TOKENS = 256
MAX_TARGET_TOKENS = 512


@dataclass(frozen=True)
class Example:
    """A text's tokens, its greedy translation from the start token on, and each step's logits."""

    source: list[int]
    target: list[int]
    logits: NDArray[np.float32]
    decoded: str | None = None
    """The translation as an outside tokenizer decodes it."""


@dataclass(frozen=True)
class TranslatorSource:
    architecture: str
    model: EncoderDecoder
    tokenizer: tokenizers.Tokenizer
    target_tokenizer: tokenizers.Tokenizer | None
    languages: Languages
    generation: Generation
    oracle_name: str
    oracle: Callable[[str, LanguagePair, int], Example]
    """Translates a text, with its prefix, for at most this many steps."""


def capacities(wanted: int | None, source_positions: int, target_positions: int) -> tuple[int, int]:
    """The longest source and target, for a model with so many positions. Sources fill a bucket."""
    longest = min(wanted or MAX_SOURCE_TOKENS, source_positions)
    source = max(size for size in BUCKETS if size <= longest)
    return source, min(MAX_TARGET_TOKENS, target_positions)
