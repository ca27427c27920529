"""Reads a translator that transformers saved, and runs transformers as its oracle."""

from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.oracle import TRANSFORMERS, load_oracle
from regard.export.translation.families import TEXT_FAMILIES
from regard.export.translation.languages import Languages, choose_languages, declared_languages
from regard.export.translation.source import Example, TranslatorSource
from regard.export.translation.vocabularies import from_transformers
from regard.export_options import ExportOptions, TextOptions
from regard.manifest import Generation
from regard.runtime.decoding.search import MAX_BEAM_SIZE
from regard.runtime.text.languages import LanguagePair

TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "vocab.json")
GENERATION_FILE = "generation_config.json"
# Settings that would change what `generate` returns, with the values that change nothing.
UNSUPPORTED_SETTINGS = {
    "do_sample": False,
    "num_beam_groups": 1,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "exponential_decay_length_penalty": None,
}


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
    languages = choose_languages(declared_languages(config, tokenizer), options, model_type == "t5")
    model = TEXT_FAMILIES[model_type].load(config, weights, options.max_source_tokens)
    model_class = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
    oracle = load_oracle(model_class, config, weights)
    # Older checkpoints keep these settings in their config.
    name = GENERATION_FILE if (checkpoint.folder / GENERATION_FILE).is_file() else "config.json"
    oracle.generation_config = transformers.GenerationConfig.from_pretrained(
        checkpoint.folder, name
    )
    return TranslatorSource(
        model_type,
        model,
        *from_transformers(tokenizer),
        languages,
        _read_generation(oracle.generation_config, config, options.beam_size),
        TRANSFORMERS,
        partial(_translate, oracle, tokenizer, languages),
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


def _read_generation(settings: Any, config: Any, beam_size: int | None) -> Generation:
    for name, neutral in UNSUPPORTED_SETTINGS.items():
        if getattr(settings, name, None) not in (None, neutral):
            raise ExportError(f"The generation setting {name} is not supported; remove it.")
    for name in ("decoder_start_token_id", "eos_token_id"):
        if getattr(settings, name) is None:
            setattr(settings, name, getattr(config, name, None))
    ends = np.ravel(settings.eos_token_id).tolist()
    if settings.decoder_start_token_id is None or len(ends) != 1 or ends == [None]:
        raise ExportError("The checkpoint must name a decoder_start_token_id and one eos_token_id.")
    if (width := beam_size or settings.num_beams or 1) > MAX_BEAM_SIZE:
        raise ExportError(f"num_beams is {width}; set --beam-size to at most {MAX_BEAM_SIZE}.")
    words = [each for each in settings.bad_words_ids or () if each != ends]
    if any(len(each) > 1 for each in words):
        raise ExportError("bad_words_ids may only ban single tokens; remove the longer entries.")
    return Generation(
        start_token=settings.decoder_start_token_id,
        end_token=ends[0],
        beam_size=width,
        length_penalty=1.0 if settings.length_penalty is None else settings.length_penalty,
        early_stopping=settings.early_stopping or False,
        first_token=settings.forced_bos_token_id,
        banned_tokens=[*(token for [token] in words), *(settings.suppress_tokens or ())],
        renormalize=settings.renormalize_logits or False,
        min_length=settings.min_new_tokens + 1
        if settings.min_new_tokens
        else settings.min_length or 0,
        no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
        repetition_penalty=settings.repetition_penalty or 1.0,
    )
