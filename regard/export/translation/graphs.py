"""The graphs of a translator, as functions of their named inputs."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from regard.export.graphs.tracing import Input, Trace, trace
from regard.manifest import Generation
from regard.models import ops
from regard.models.encoder_decoder import EncoderDecoder
from regard.models.layers import Cache
from regard.runtime.decoding.sequences import CANDIDATES

Tensors = Mapping[str, Tensor]


def _encode(model: EncoderDecoder, inputs: Tensors) -> Tensors:
    encoded = model.encode(inputs["source"], inputs["positions"], inputs["lengths"])
    lines = inputs["first_lines"].unflatten(1, (-1, 1, 1)) + inputs["line_offsets"]
    contents = ops.as_cached(model.memorize(encoded))
    table = ops.write_lines(inputs["table"], lines, contents)
    # A cache of bytes would hide a value that is not finite, so the engine gets to see these.
    return {"new_table": table, "first_channel": encoded.narrow(2, 0, 1)}


def _without_banned(scores: Tensor, model: EncoderDecoder, generation: Generation) -> Tensor:
    if not generation.banned_tokens:
        return scores
    mask = torch.zeros(model.config.decoder.vocabulary_size)
    mask[generation.banned_tokens] = ops.MASKED
    return scores + mask


def _step(model: EncoderDecoder, generation: Generation, inputs: Tensors) -> Tensors:
    layers = range(model.config.decoder.layers)
    past, memory = (
        [Cache(inputs[f"{name}_keys_{n}"], inputs[f"{name}_values_{n}"]) for n in layers]
        for name in ("past", "memory")
    )
    logits, past = model.step(
        inputs["tokens"], inputs["positions"], inputs["lengths"], past, memory
    )
    allowed = _without_banned(logits, model, generation)
    best = ops.best_index(allowed, model.config.decoder.vocabulary_size)
    outputs = {"best": best, "logits": logits}
    # A value that is not finite, anywhere in a row's way, reaches all of that row's logits.
    outputs["first_logit"] = logits.narrow(1, 0, 1)
    for n, cache in enumerate(past):
        outputs |= {f"new_past_keys_{n}": cache.keys, f"new_past_values_{n}": cache.values}
    return outputs


def _log_probabilities(model: EncoderDecoder, generation: Generation, logits: Tensor) -> Tensor:
    if generation.renormalize:
        return _without_banned(logits, model, generation).log_softmax(1)
    return _without_banned(logits.log_softmax(1), model, generation)


def _rank(model: EncoderDecoder, generation: Generation, inputs: Tensors) -> Tensors:
    scores = _log_probabilities(model, generation, inputs["logits"])
    best = scores.topk(min(CANDIDATES, model.config.decoder.vocabulary_size))
    return {"scores": best[0], "tokens": best[1]}


def _confidence(model: EncoderDecoder, generation: Generation, inputs: Tensors) -> Tensors:
    """The first of `_rank`'s scores, at a fraction of its cost."""
    return {"scores": ops.best_score(_log_probabilities(model, generation, inputs["logits"]))}


def _move(inputs: Tensors) -> Tensors:
    table, offsets = inputs["table"], inputs["line_offsets"]
    contents = ops.take(table, 0, inputs["source_lines"] + offsets.reshape(-1))
    lines = inputs["target_lines"].reshape(-1, 1, 1) + offsets
    return {"new_table": ops.write_lines(table, lines, contents)}


def _explain(model: EncoderDecoder, inputs: Tensors) -> Tensors:
    maps: dict[str, list[Tensor]] = {"encoder": [], "decoder": [], "cross": []}
    encoded = model.encode(inputs["source"], inputs["source_positions"], maps=maps["encoder"])
    target = inputs["target"], inputs["target_positions"]
    model.decode(*target, encoded, maps["decoder"], maps["cross"])
    return {kind: torch.cat(layers, 0) for kind, layers in maps.items()}


def translation_traces(model: EncoderDecoder, generation: Generation) -> dict[str, Trace]:
    def integers(**shapes: tuple[int | str, ...]) -> dict[str, Input]:
        return {name: Input("int64", shape) for name, shape in shapes.items()}

    config = model.config
    heads, size = config.decoder.heads, config.decoder.head_size
    table = {
        "table": Input("cached", ("lines", size)),
        **integers(line_offsets=(2 * config.decoder.layers * heads, 1)),
    }
    capacities = {"past": config.decoder.max_tokens, "memory": config.encoder.max_tokens}
    caches = {
        f"{name}_{kind}_{n}": Input("cached", ("rows", heads, capacity, size))
        for name, capacity in capacities.items()
        for n in range(config.decoder.layers)
        for kind in Cache._fields
    }
    rows, batch = ("rows",), ("rows", "length")
    encode = integers(source=batch, lengths=rows, positions=("length",), first_lines=batch)
    step = integers(tokens=("rows", 1), positions=rows, lengths=rows)
    rank = {"logits": Input("float", ("rows", config.decoder.vocabulary_size))}
    move = integers(source_lines=("tokens", 1), target_lines=("tokens", 1))
    explain = integers(
        source=(1, "source"),
        source_positions=("source",),
        target=(1, "target"),
        target_positions=("target",),
    )
    return {
        "encode": trace(partial(_encode, model), encode | table),
        "step": trace(partial(_step, model, generation), step | caches),
        "rank": trace(partial(_rank, model, generation), rank),
        "confidence": trace(partial(_confidence, model, generation), rank),
        "move": trace(_move, move | table),
        "explain": trace(partial(_explain, model), explain),
    }
