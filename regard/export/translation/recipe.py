"""The recipe for a translator."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from regard.errors import ExportError
from regard.export import probes, rewrites
from regard.export.graphs.lowering import Hints
from regard.export.recipe import Recipe, in_batches
from regard.export.translation.graphs import translation_traces
from regard.export.translation.probing import Probe, built_in_probes, sample_probes
from regard.export.translation.source import Example, TranslatorSource
from regard.export.translation.spellings import find_spellings
from regard.export.translation.vocabularies import embedded_vocabulary
from regard.manifest import SPELLINGS_FILE, TARGET_TOKENIZER_FILE, TOKENIZER_FILE, Translation
from regard.models.encoder_decoder import EncoderDecoder
from regard.runtime.decoding import rules
from regard.runtime.devices.runner import Arrays
from regard.runtime.devices.traits import CUDA
from regard.runtime.text.languages import LanguagePair, target_codes
from regard.runtime.translation.tokenizer import Tokenizer

REDUCED_LIMIT = 0.05
CHECKED_STEPS = 48
GOLDEN_STEPS = 6
# Between two runs of one model, a logit moves by less than this.
TIE_MARGIN = 0.01
# Tokenizers bring these along, though published translators have no embedding for them.
_PRETRAINING_MARKER = re.compile(r"<mask>|<extra_id_\d+>")


def translation_recipe(source: TranslatorSource, samples: Path | None) -> Recipe:
    model, languages = source.model, source.languages
    _check_sizes(source)
    files = {TOKENIZER_FILE: source.tokenizer.to_str()}
    reader = writer = Tokenizer(files[TOKENIZER_FILE], languages.tokens)
    if source.target_tokenizer:
        files[TARGET_TOKENIZER_FILE] = source.target_tokenizer.to_str()
        writer = Tokenizer(files[TARGET_TOKENIZER_FILE])
    if spellings := find_spellings(writer, target_codes(languages.directions)):
        files[SPELLINGS_FILE] = json.dumps(spellings, ensure_ascii=False)

    examples = partial(_examples, source, reader, writer)
    checked = built_in = examples(built_in_probes(source, reader))
    if samples:
        checked = examples(sample_probes(languages.directions, probes.sample_sentences(samples)))
    golden = _case(built_in[:2], GOLDEN_STEPS)
    rewrites.prepare_translator(model, source.generation, [(x.source, x.target) for x in built_in])
    config = model.config
    spec = Translation(
        directions=languages.directions,
        language_names=languages.names,
        language_tokens=languages.tokens,
        generation=source.generation,
        max_source_tokens=config.encoder.max_tokens,
        max_target_tokens=config.decoder.max_tokens,
        vocabulary_size=config.decoder.vocabulary_size,
        encoder_layers=config.encoder.layers,
        encoder_heads=config.encoder.heads,
        decoder_layers=config.decoder.layers,
        heads=config.decoder.heads,
        head_size=config.decoder.head_size,
    )
    return Recipe(
        architecture=source.architecture,
        config=asdict(config),
        spec=spec,
        traces=translation_traces(model, source.generation),
        hints=Hints(),
        files={name: text.encode() for name, text in files.items()},
        oracle=source.oracle_name,
        cases=[_case(batch, CHECKED_STEPS) for batch in in_batches(checked)],
        golden=golden,
        reduced_limit=REDUCED_LIMIT,
        forward=partial(_forward, model),
    )


def _forward(model: EncoderDecoder, case: Arrays) -> Tensor:
    """Compute the logits after each target token of a case that holds one sentence."""
    source = torch.from_numpy(case["sources"][:, : case["source_lengths"][0]])
    target = torch.from_numpy(case["targets"])
    encoded = model.encode(source, torch.arange(source.shape[1]))
    return model.decode(target, torch.arange(target.shape[1]), encoded)


def _check_sizes(source: TranslatorSource) -> None:
    config = source.model.config
    if config.encoder.max_tokens < (least := CUDA.batching.min_source_tokens):
        raise ExportError(f"The model must have at least {least} positions.")
    stacks = config.encoder, config.decoder
    for tokenizer, stack in zip((source.tokenizer, source.target_tokenizer), stacks, strict=True):
        size = len(embedded_vocabulary(tokenizer or source.tokenizer, added=False))
        if size > stack.vocabulary_size + 1:
            raise ExportError(
                f"The tokenizer has {size} tokens and the model {stack.vocabulary_size}; "
                "give the one that it was trained with."
            )
    embeddings = config.encoder.vocabulary_size
    numbers = embedded_vocabulary(source.tokenizer) | source.languages.tokens
    for token, number in sorted(numbers.items(), key=lambda entry: entry[1]):
        if number >= embeddings and not _PRETRAINING_MARKER.fullmatch(token):
            raise ExportError(
                f"The tokenizer's token {token!r} has the number {number}, past the model's "
                f"{embeddings} embeddings; save the model after resize_token_embeddings(), or "
                "give the tokenizer that it was trained with."
            )


def _examples(
    source: TranslatorSource, reader: Tokenizer, writer: Tokenizer, texts: Sequence[Probe]
) -> list[Example]:
    """The oracle's translations of these texts. Its tokenizer must agree with ours."""
    config, examples = source.model.config, []
    for pair, sentence in texts:
        text = pair.prefix + sentence
        while len(tokens := reader.encode(text, pair.source)) > config.encoder.max_tokens:
            text = text[: len(text) // 2].rstrip()
        example = source.oracle(text, pair, min(CHECKED_STEPS, config.decoder.max_tokens - 1))
        decoded = writer.decode(example.target[1:]).strip()
        if tokens != example.source or decoded != (example.decoded or decoded).strip():
            raise ExportError(f"The exported tokenizer differs from transformers' on {text!r}.")
        _check_choices(example, source, pair, text)
        examples.append(example)
    return examples


def _check_choices(
    example: Example, source: TranslatorSource, pair: LanguagePair, text: str
) -> None:
    """Given the oracle's logits, regard's generation settings must pick the oracle's tokens."""
    generation, target = source.generation, example.target
    first = source.languages.tokens.get(pair.target, generation.first_token)
    # transformers may force the end at the last step.
    for step, logits in enumerate(example.logits[:-1], 1):
        tokens, scores = rules.rank(logits, target[:step], generation, 1)
        if step == 1 and first is not None:
            agrees = target[step] == first
        else:
            agrees = target[step] == tokens[0] or scores[0] - scores[1] < TIE_MARGIN
        if not agrees:
            raise ExportError(
                f"transformers chooses another token than regard on {text!r}; the checkpoint has "
                "a generation setting that is not supported."
            )


def _case(examples: Sequence[Example], steps: int) -> Arrays:
    """A batch, as far as all of its translations go."""
    steps = min(steps, *(len(each.logits) for each in examples))
    longest = max(len(each.source) for each in examples)
    return {
        "sources": np.array(
            [each.source + [0] * (longest - len(each.source)) for each in examples]
        ),
        "source_lengths": np.array([len(each.source) for each in examples]),
        "targets": np.array([each.target[:steps] for each in examples]),
        "logits": np.stack([each.logits[:steps] for each in examples]),
    }
