"""Fixes the one language pair of a bundle of the first mBART, which is fine-tuned for one.

Its source ends with its language's token, and its decoder starts with the target's. Both are
part of the bundle, where mBART-50's tokens are chosen with each request.
"""

from typing import Any

from regard.errors import ExportError
from regard.export.translation.languages import Languages, choose_languages
from regard.export_options import ExportOptions


def fix_pair(
    declared: Languages, options: ExportOptions, tokenizer: Any, settings: Any
) -> Languages:
    """Chooses the pair, and sets transformers' tokenizer and generation settings to it."""
    pairs = options.pair or _saved_pairs(declared, tokenizer, settings)
    if len(pairs) != 1:
        raise ExportError(
            "An mBART bundle serves one language pair; name the one that the model was trained "
            "for, as --pair en:ro."
        )
    chosen = choose_languages(declared, options.model_copy(update={"pair": pairs}), prompted=False)
    [direction] = chosen.directions
    tokenizer.src_lang = declared.own_codes[direction.sources[0]]
    settings.decoder_start_token_id = declared.tokens[direction.targets[0]]
    return Languages(chosen.directions)


def _saved_pairs(declared: Languages, tokenizer: Any, settings: Any) -> list[str]:
    by_token = {token: declared.own_codes[code] for code, token in declared.tokens.items()}
    target = by_token.get(settings.decoder_start_token_id, tokenizer.tgt_lang)
    # A tokenizer that was saved without a source language says English.
    return [f"{tokenizer.src_lang}:{target}"] if target not in (None, tokenizer.src_lang) else []
