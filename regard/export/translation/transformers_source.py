"""Reads a translator that transformers saved, and runs transformers as its oracle."""

from functools import partial
from typing import Any

import tokenizers
import torch
import transformers

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.oracle import TRANSFORMERS, load_oracle
from regard.export.translation.families import TEXT_FAMILIES, check_ties
from regard.export.translation.generation import read_generation
from regard.export.translation.languages import Languages, choose_languages, declared_languages
from regard.export.translation.mbart import fix_pair
from regard.export.translation.source import Example, TranslatorSource
from regard.export.translation.vocabularies import (
    ends_with_language,
    from_transformers,
    mend_unknown_token,
)
from regard.export_options import ExportOptions, TextOptions
from regard.runtime.text.languages import LanguagePair

TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "vocab.json")
GENERATION_FILE = "generation_config.json"


def read_transformers(
    checkpoint: Checkpoint, weights: Weights, options: ExportOptions
) -> TranslatorSource:
    if not (model_type := checkpoint.model_type):
        raise ExportError(
            f"{checkpoint.source} holds a transformers translator without its config and "
            "tokenizer; name the model that has them with --base."
        )
    options.allow_only("a translator with a transformers config", TextOptions)
    if not any((checkpoint.folder / name).is_file() for name in TOKENIZER_FILES):
        raise ExportError(f"{checkpoint.source} has no tokenizer; save it beside the model.")
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    mend_unknown_token(tokenizer)
    # Older checkpoints keep these settings in their config.
    name = GENERATION_FILE if (checkpoint.folder / GENERATION_FILE).is_file() else "config.json"
    settings = transformers.GenerationConfig.from_pretrained(checkpoint.folder, name)
    family, declared = TEXT_FAMILIES[model_type], declared_languages(config, tokenizer)
    if ends_with_language(tokenizer):
        languages = fix_pair(declared, options, tokenizer, settings)
    else:
        languages = choose_languages(declared, options, family.prompted)
    if not checkpoint.adapter:  # which may change one of two tied weights
        check_ties(config, checkpoint.config, weights)
    model = family.load(config, weights, options.max_source_tokens)
    model_class = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
    oracle = load_oracle(model_class, config, checkpoint, weights)
    oracle.generation_config = settings
    own, target = from_transformers(tokenizer)
    _check_added_tokens(tokenizer, own)
    return TranslatorSource(
        model_type,
        model,
        own,
        target,
        languages,
        read_generation(settings, config, options.beam_size),
        TRANSFORMERS,
        partial(_translate, oracle, tokenizer, languages),
    )


def _check_added_tokens(theirs: Any, own: tokenizers.Tokenizer) -> None:
    """No probe holds a word that a fine-tune added to its tokenizer."""
    for number, token in theirs.added_tokens_decoder.items():
        if not token.special and own.token_to_id(token.content) != number:
            raise ExportError(
                f"The tokenizer's added token {token.content!r} is not supported with "
                f"{type(theirs).__name__}."
            )


def _translate(
    model: Any, tokenizer: Any, languages: Languages, text: str, pair: LanguagePair, steps: int
) -> Example:
    forced = {}
    if languages.tokens:
        tokenizer.src_lang = languages.own_codes[pair.source]
        forced = {"forced_bos_token_id": languages.tokens[pair.target]}
    source = tokenizer(text, return_tensors="pt").input_ids
    inputs = {"input_ids": source, "attention_mask": torch.ones_like(source)}
    # Its cache fails where the decoder is deeper than the encoder.
    cached = getattr(model.config, "num_decoder_layers", 0) <= getattr(
        model.config, "num_layers", 0
    )
    [target] = model.generate(
        **inputs, **forced, num_beams=1, max_new_tokens=steps, use_cache=cached
    )
    logits = model(**inputs, decoder_input_ids=target[None, :-1], use_cache=False).logits[0]
    # M2M100's tokenizer would spell out a language's token.
    written = [each for each in target[1:].tolist() if each not in languages.tokens.values()]
    decoded = tokenizer.decode(
        written, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return Example(source[0].tolist(), target.tolist(), logits.numpy(), decoded)
