"""Reads a `torch.nn.Transformer` that a user's own script wrapped and trained."""

import re
from functools import partial
from pathlib import Path

import tokenizers
import torch

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import (
    WeightTable,
    build,
    count_numbered,
    head_size,
    rename,
    shape_of,
)
from regard.export.oracle import OWN_LAYERS
from regard.export.translation.families import STACKS, UNLIMITED
from regard.export.translation.languages import Languages, choose_languages
from regard.export.translation.source import Example, TranslatorSource, capacities
from regard.export.translation.vocabularies import frame, from_file, marker_id
from regard.export_options import ExportOptions, LayerOptions, ScriptOptions, TextOptions, require
from regard.manifest import Generation
from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, StackConfig
from regard.models.positions import sinusoids
from regard.runtime.text.languages import LanguagePair

SIGNATURE = "encoder.layers.0.self_attn.in_proj_weight"
# What `--weight-names` calls the weights outside the nn.Transformer, and where each goes.
ROLES = {
    "source": ["encoder.embedding"],
    "target": ["decoder.embedding"],
    "embedding": ["encoder.embedding", "decoder.embedding"],
    "source-positions": ["encoder.positions.weight"],
    "target-positions": ["decoder.positions.weight"],
    "positions": ["encoder.positions.weight", "decoder.positions.weight"],
    "output": ["head.weight"],
}
_OWN = re.compile(r"(en|de)coder\.(layers|norm)\.")


def _stack_table(stack: str) -> WeightTable:
    layer = {"linear1": "feed_forward.up", "linear2": "feed_forward.down"}
    for name, new in {"self_attn": "attention", "multihead_attn": "cross_attention"}.items():
        layer |= {f"{name}.in_proj_{kind}": f"{new}.qkv.{kind}" for kind in ("weight", "bias")}
        layer[f"{name}.out_proj"] = f"{new}.output"
    sublayers = ["attention", "feed_forward"]
    if stack == "decoder":
        sublayers.insert(1, "cross_attention")
    layer |= {f"norm{n}": f"{name}_norm" for n, name in enumerate(sublayers, 1)}
    table = {f"{stack}.layers.#.{name}": f"{stack}.layers.#.{new}" for name, new in layer.items()}
    return table | {f"{stack}.norm": f"{stack}.norm"}


WEIGHTS = {**_stack_table("encoder"), **_stack_table("decoder")}


def read_script(checkpoint: Checkpoint, saved: Weights, options: ExportOptions) -> TranslatorSource:
    options.allow_only("an nn.Transformer", LayerOptions, TextOptions, ScriptOptions)
    weights = rename({name: x for name, x in saved.items() if _OWN.match(name)}, WEIGHTS)
    weights |= _outer_weights({k: v for k, v in saved.items() if not _OWN.match(k)}, options)
    source = from_file(Path(options.tokenizer)) if options.tokenizer else None
    given = options.given()
    require(
        checkpoint.source,
        **{name: given.get(name) for name in ("heads", "activation", "norm", "scale_embeddings")},
        **{name: given.get(name) for name in ("pair", "tokenizer", "start_token", "end_token")},
        source_template=options.source_template or (source and source.encode("").ids) or None,
        positions=options.positions or weights.get("encoder.positions.weight"),
    )
    assert source
    target = from_file(Path(options.target_tokenizer)) if options.target_tokenizer else None
    if options.source_template:
        frame(source, options.source_template)
    start, end = (marker_id(target or source, given[name]) for name in ("start_token", "end_token"))
    model = _build(weights, options)
    generation = Generation(start_token=start, end_token=end, beam_size=options.beam_size or 1)
    languages = choose_languages(Languages(), options, prompted=False)
    oracle = partial(_translate, model, source, generation)
    return TranslatorSource(
        "transformer", model, source, target, languages, generation, OWN_LAYERS, oracle
    )


def _outer_weights(saved: Weights, options: ExportOptions) -> Weights:
    """The embeddings, positions and output layer, which each script names in its own way."""
    chosen = {}
    for entry in options.weight_names or ():
        role, _, name = entry.partition("=")
        found = [each for each in saved if each in (name, f"{name}.weight")]
        if role not in ROLES or not found:
            raise ExportError(
                f"--weight-names {entry} must be one of {', '.join(ROLES)}, then =, then one of "
                f"{', '.join(saved)}."
            )
        chosen[found[0]] = role
    weights: Weights = {}
    for name, tensor in saved.items():
        if name.endswith(".bias"):
            places = ["head.bias"]
        else:
            places = ROLES.get(chosen.get(name) or _role(name, saved) or "", [])
        if not places or any(place in weights for place in places):
            raise ExportError(
                f"What {name} is for is not clear; say so with --weight-names ROLE={name}, where "
                f"ROLE is one of {', '.join(ROLES)}, or leave it out with --ignore."
            )
        # A table of positions is often saved with a dimension for the batch.
        flat = tensor.flatten(0, -2) if tensor.ndim > 2 else tensor
        weights |= dict.fromkeys(places, flat.float())
    return weights


def _role(name: str, saved: Weights) -> str | None:
    words = re.split(r"[._]", name.lower())

    def says(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    side = "source" if says("src|source|enc(oder)?|input") else ""
    side = "target" if says("tgt|trg|target|dec(oder)?|output") else side
    if says("pe|pos|position(al|s)?"):
        # `pos_encoder` is a common name for a table that both sides share.
        alone = sum(tensor.shape == saved[name].shape for tensor in saved.values()) == 1
        return "positions" if alone or not side else f"{side}-positions"
    if says(r"emb\w*|tok(en)?s?"):
        return side or "embedding"
    has_bias = f"{name.removesuffix('weight')}bias" in saved
    return "output" if has_bias or says(r"generator|fc|out(put)?|head|proj\w*|linear") else None


def _build(weights: Weights, options: ExportOptions) -> EncoderDecoder:
    assert options.heads
    assert options.activation
    width = shape_of(weights, "encoder.embedding")[1]
    tables = [weights.get(f"{stack}.positions.weight") for stack in STACKS]
    lengths = (UNLIMITED if table is None else len(table) for table in tables)
    stacks = []
    for stack, table, tokens in zip(
        STACKS, tables, capacities(options.max_source_tokens, *lengths), strict=True
    ):
        if table is None:
            table = sinusoids(torch.arange(tokens), width, options.positions == "interleaved")
        weights[f"{stack}.positions.weight"] = table[:tokens]
        stacks.append(
            StackConfig(
                shape_of(weights, f"{stack}.embedding")[0],
                count_numbered(weights, f"{stack}.layers"),
                options.heads,
                head_size(width, options.heads),
                shape_of(weights, f"{stack}.layers.0.feed_forward.up.weight")[0],
                tokens,
            )
        )
    config = EncoderDecoderConfig(
        stacks[0],
        stacks[1],
        width,
        options.activation,
        head_bias="head.bias" in weights,
        pre_norm=options.norm == "pre",
        final_norm="encoder.norm.weight" in weights,
        norm_epsilon=options.norm_epsilon or 1e-5,
        embedding_scale=width**0.5 if options.scale_embeddings else 1.0,
    )
    # With no output layer of its own, a script can only have multiplied by the embedding.
    weights.setdefault("head.weight", weights["decoder.embedding"])
    return build(lambda: EncoderDecoder(config), weights)


def _translate(
    model: EncoderDecoder,
    tokenizer: tokenizers.Tokenizer,
    generation: Generation,
    text: str,
    _: LanguagePair,
    steps: int,
) -> Example:
    source, target = tokenizer.encode(text).ids, [generation.start_token]
    encoded = model.encode(torch.tensor([source]), torch.arange(len(source)))
    for length in range(1, steps + 1):
        [logits] = model.decode(torch.tensor([target]), torch.arange(length), encoded)
        target.append(int(logits[-1].argmax()))
        if target[-1] == generation.end_token:
            break
    return Example(source, target, logits.numpy())
