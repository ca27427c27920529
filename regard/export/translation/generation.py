"""Reads transformers' generation settings, and refuses those that regard would not apply."""

from typing import Any

import numpy as np

from regard.errors import ExportError
from regard.manifest import Generation
from regard.runtime.decoding.sequences import MAX_BEAM_SIZE

# Settings that would change what `generate` returns, with the values that change nothing.
UNSUPPORTED_SETTINGS = {
    "do_sample": False,
    "num_beam_groups": 1,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "exponential_decay_length_penalty": None,
    "forced_decoder_ids": [],
    "force_words_ids": [],
    "constraints": [],
    "stop_strings": [],
    "guidance_scale": 1.0,
    "penalty_alpha": 0.0,
    "dola_layers": None,
    "token_healing": False,
    "watermarking_config": None,
}


def read_generation(settings: Any, config: Any, beam_size: int | None) -> Generation:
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
