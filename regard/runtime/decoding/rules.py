"""The generation settings that depend on the tokens so far, as transformers applies them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Generation


def depend_on_history(generation: Generation) -> bool:
    """Tell whether any such setting is on. If none is, no logits leave the device."""
    penalized = generation.repetition_penalty != 1
    return penalized or generation.no_repeat_ngram_size > 0 or generation.min_length > 1


def rank(
    logits: NDArray[Any], tokens: list[int], generation: Generation, width: int
) -> tuple[list[int], list[float]]:
    """Return a beam's best next tokens, and their scores."""
    # Greedy search penalizes logits, and beam search log-probabilities.
    scores = logits.astype(np.float32) if width == 1 else _log_softmax(logits.astype(np.float32))
    seen, penalty = scores[tokens], generation.repetition_penalty
    scores[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
    banned = generation.banned_tokens + _repeating(tokens, generation.no_repeat_ngram_size)
    if len(tokens) < generation.min_length:
        banned.append(generation.end_token)
    scores[banned] = -np.inf
    if generation.renormalize:
        scores = _log_softmax(scores)
    count = min(2 * width, len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    best = best[np.argsort(-scores[best])]
    return best.tolist(), scores[best].tolist()


def log_probability(logits: NDArray[Any], token: int) -> float:
    lowered = logits.astype(np.float32, copy=False) - logits.max()
    return float(lowered[token] - np.log(np.exp(lowered).sum()))


def _repeating(tokens: list[int], size: int) -> list[int]:
    """Find the tokens that would complete a run of this size which is there already."""
    starts = range(len(tokens) - size + 1 if size else 0)
    recent = tokens[len(tokens) - size + 1 :]
    return [tokens[n + size - 1] for n in starts if tokens[n : n + size - 1] == recent]


def _log_softmax(scores: NDArray[Any]) -> NDArray[Any]:
    lowered = scores - scores.max()
    return np.asarray(lowered - np.log(np.exp(lowered).sum()))
