"""The recipe for a translator."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import babel
import numpy as np
import torch
import transformers

from regard.errors import ExportError
from regard.export import probes
from regard.export.checkpoint import Checkpoint
from regard.export.families import TEXT_FAMILIES
from regard.export.graphs.lowering import Hints
from regard.export.recipe import Recipe, in_batches
from regard.export.rewrites import balance_channels, center_head, pad_heads, shrink_residual_stream
from regard.export.translation_graphs import translation_traces
from regard.manifest import TOKENIZER_FILE, Generation, LanguagePair, Translation
from regard.runtime.runner import Arrays
from regard.runtime.translation.engine import SentenceEngine
from regard.runtime.translation.search import MAX_BEAM_SIZE
from regard.runtime.translation.tokenizer import Tokenizer

REDUCED_LIMIT = 0.05
CHECKED_STEPS = 48
GOLDEN_STEPS = 6
# Settings that would change what `generate` returns, with the values that change nothing.
UNSUPPORTED_SETTINGS = {
    "do_sample": False,
    "min_length": 0,
    "min_new_tokens": 0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "forced_bos_token_id": None,
}


def translation_recipe(checkpoint: Checkpoint, samples: Path | None) -> Recipe:
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
    model = TEXT_FAMILIES[config.model_type](config, checkpoint.weights())
    shrink_residual_stream(model)
    center_head(model)
    balance_channels(model)
    pad_heads(model)
    pairs = _read_pairs(config)
    oracle = _Oracle(checkpoint, model.config.max_source_tokens)
    names = babel.Locale("en").languages
    spec = Translation(
        pairs=pairs,
        language_names={
            code: names.get(code, code) for pair in pairs for code in (pair.source, pair.target)
        },
        generation=_read_generation(oracle.model.generation_config),
        max_source_tokens=model.config.max_source_tokens,
        max_target_tokens=model.config.max_target_tokens,
        vocabulary_size=model.config.vocabulary_size,
        decoder_layers=model.config.decoder_layers,
        heads=model.config.heads,
        head_size=model.config.head_size,
    )

    def prefixed(sentences: Sequence[str]) -> list[str]:
        ordered = sorted(sentences, key=len)
        return [pairs[n % len(pairs)].prefix + sentence for n, sentence in enumerate(ordered)]

    sentences = prefixed(probes.sample_sentences(samples) if samples else probes.SENTENCES)
    return Recipe(
        architecture=config.model_type,
        config=asdict(model.config),
        spec=spec,
        traces=translation_traces(model),
        hints=Hints(),
        files={TOKENIZER_FILE: oracle.tokenizer_json.encode()},
        make_engine=partial(SentenceEngine, spec=spec),
        cases=[oracle.case(batch, CHECKED_STEPS) for batch in in_batches(sentences)],
        golden=oracle.case(prefixed(probes.SENTENCES)[2:4], GOLDEN_STEPS),
        reduced_limit=REDUCED_LIMIT,
    )


class _Oracle:
    """transformers, from text to logits."""

    def __init__(self, checkpoint: Checkpoint, max_tokens: int) -> None:
        if not any(
            (checkpoint.folder / name).is_file() for name in (TOKENIZER_FILE, "spiece.model")
        ):
            raise ExportError(f"{checkpoint.source} has no tokenizer; save it beside the model.")
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            checkpoint.folder, dtype="float32"
        ).requires_grad_(False)
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
        self.tokenizer_json: str = self._tokenizer.backend_tokenizer.to_str()
        self._own_tokenizer = Tokenizer(self.tokenizer_json, max_tokens)
        self._max_tokens = max_tokens

    def case(self, texts: Sequence[str], steps: int) -> Arrays:
        """The logits along the oracle's own greedy translations, as far as all of them go."""
        encoded = self._tokenizer(list(texts), padding=True, return_tensors="pt")
        inputs = {name: encoded[name] for name in ("input_ids", "attention_mask")}
        lengths = inputs["attention_mask"].sum(1)
        if lengths.max() > self._max_tokens:
            raise ExportError(f"A sample has more than {self._max_tokens} tokens; shorten it.")
        # Its cache fails where the decoder is deeper than the encoder.
        generated = self.model.generate(
            **inputs, num_beams=1, max_new_tokens=steps, use_cache=False
        )
        ended = torch.isin(generated, torch.tensor(self.model.generation_config.eos_token_id))
        targets = generated[:, : 1 + int((ended[:, 1:].any(0).cumsum(0) == 0).sum())]

        sources = np.zeros(inputs["input_ids"].shape, np.int64)
        for row, text in enumerate(texts):
            tokens, output = self._own_tokenizer.encode(text), generated[row].tolist()
            same_in = tokens == inputs["input_ids"][row, : lengths[row]].tolist()
            decoded = self._tokenizer.decode(
                output, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            if not same_in or self._own_tokenizer.decode(output) != decoded:
                raise ExportError(f"The exported tokenizer differs from transformers' on {text!r}.")
            sources[row, : len(tokens)] = tokens
        return {
            "sources": sources,
            "source_lengths": lengths.numpy(),
            "targets": targets.numpy(),
            "logits": self.model(**inputs, decoder_input_ids=targets).logits.numpy(),
        }


def _read_pairs(config: Any) -> list[LanguagePair]:
    tasks = getattr(config, "task_specific_params", None) or {}
    pairs = [
        LanguagePair(source=found[1], target=found[2], prefix=settings.get("prefix", ""))
        for task, settings in tasks.items()
        if (found := re.fullmatch(r"translation_(.+)_to_(.+)", task))
    ]
    if not pairs:
        raise ExportError(
            "config.json names no language pair; add one to task_specific_params, such as "
            '"translation_en_to_de": {"prefix": "translate English to German: "}.'
        )
    return pairs


def _read_generation(config: Any) -> Generation:
    for name, neutral in UNSUPPORTED_SETTINGS.items():
        if getattr(config, name, None) not in (None, neutral):
            raise ExportError(f"The generation setting {name} is not supported; remove it.")
    ends = np.ravel(config.eos_token_id).tolist()
    if config.decoder_start_token_id is None or len(ends) != 1 or ends == [None]:
        raise ExportError("The checkpoint must name a decoder_start_token_id and one eos_token_id.")
    if (config.num_beams or 1) > MAX_BEAM_SIZE:
        raise ExportError(
            f"num_beams is {config.num_beams}; at most {MAX_BEAM_SIZE} are supported."
        )
    return Generation(
        start_token=config.decoder_start_token_id,
        end_token=ends[0],
        beam_size=config.num_beams or 1,
        length_penalty=1.0 if config.length_penalty is None else config.length_penalty,
        early_stopping=config.early_stopping or False,
    )
