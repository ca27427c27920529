"""transformers' translators: for each, how its config and its weights map to the one model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import (
    WeightTable,
    build,
    head_size,
    rename,
    supported_activation,
)
from regard.export.translation.source import capacities
from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, StackConfig
from regard.models.positions import sinusoids

STACKS = ("encoder", "decoder")
UNLIMITED = 2**20
# BART's table of positions starts with two rows that it never reads.
BART_OFFSET = 2


def _t5_stack(stack: str) -> WeightTable:
    theirs, ours = f"{stack}.block.#.layer", f"{stack}.layers.#"
    attentions = [("SelfAttention", "attention"), ("EncDecAttention", "cross_attention")]
    table = {
        f"{stack}.embed_tokens.weight": f"{stack}.embedding",
        f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias": f"{stack}.positions",
        # The first checkpoints carry this weight, which no version of the model reads.
        f"{stack}.block.0.layer.1.EncDecAttention.relative_attention_bias": None,
        f"{stack}.final_layer_norm": f"{stack}.norm",
    }
    last = 2 if stack == "decoder" else 1
    for place, (name, new) in enumerate(attentions[:last]):
        table[f"{theirs}.{place}.layer_norm"] = f"{ours}.{new}_norm"
        for part in ("query", "key", "value", "output"):
            table[f"{theirs}.{place}.{name}.{part[0]}"] = f"{ours}.{new}.{part}"
    table[f"{theirs}.{last}.layer_norm"] = f"{ours}.feed_forward_norm"
    for name, new in {"wi": "up", "wi_0": "gate", "wi_1": "up", "wo": "down"}.items():
        table[f"{theirs}.{last}.DenseReluDense.{name}"] = f"{ours}.feed_forward.{new}"
    return table


def _bart_stack(stack: str) -> WeightTable:
    layer = {"fc1": "feed_forward.up", "fc2": "feed_forward.down"}
    layer["final_layer_norm"] = "feed_forward_norm"
    for name, new in {"self_attn": "attention", "encoder_attn": "cross_attention"}.items():
        layer[f"{name}_layer_norm"] = f"{new}_norm"
        for short, part in {"q": "query", "k": "key", "v": "value", "out": "output"}.items():
            layer[f"{name}.{short}_proj"] = f"{new}.{part}"
    return {
        f"{stack}.embed_tokens.weight": f"{stack}.embedding",
        f"{stack}.embed_positions.weight": f"{stack}.positions.weight",
        f"{stack}.embed_positions": None,  # older M2M100 checkpoints keep their sinusoids here
        f"{stack}.version": None,
        f"{stack}.layernorm_embedding": f"{stack}.embedding_norm",
        f"{stack}.layer_norm": f"{stack}.norm",
        **{f"{stack}.layers.#.{name}": f"{stack}.layers.#.{new}" for name, new in layer.items()},
    }


_SHARED = {"shared.weight": "shared", "lm_head": "head", "final_logits_bias": "head.bias"}
T5_WEIGHTS = {**_SHARED, **_t5_stack("encoder"), **_t5_stack("decoder")}
BART_WEIGHTS = {**_SHARED, **_bart_stack("encoder"), **_bart_stack("decoder")}


def _t5(config: Any, weights: Weights, max_source_tokens: int | None) -> EncoderDecoderConfig:
    encoder, decoder = (
        StackConfig(config.vocab_size, layers, config.num_heads, config.d_kv, config.d_ff, tokens)
        for layers, tokens in zip(
            (config.num_layers, config.num_decoder_layers),
            capacities(max_source_tokens, UNLIMITED, UNLIMITED),
            strict=True,
        )
    )
    return EncoderDecoderConfig(
        encoder,
        decoder,
        config.d_model,
        supported_activation(config.dense_act_fn),
        gated=config.is_gated_act,
        bias=False,
        pre_norm=True,
        final_norm=True,
        rms_norm=True,
        norm_epsilon=config.layer_norm_epsilon,
        logit_scale=config.d_model**-0.5 if _scales_outputs(config) else 1.0,
        scaled_attention=False,
        relative_positions=(
            config.relative_attention_num_buckets,
            config.relative_attention_max_distance,
        ),
    )


def _scales_outputs(config: Any) -> bool:
    """The first T5 shrinks what its tied head reads. T5 v1.1 and mT5 have heads of their own."""
    return bool(getattr(config, "scale_decoder_outputs", False))


def _like_bart(
    positions: Callable[[Any, Tensor | None, Tensor], Tensor],
    config: Any,
    weights: Weights,
    max_source_tokens: int | None,
    **form: bool,
) -> EncoderDecoderConfig:
    """`positions` gives the rows of a table, from the config and the checkpoint's own table."""
    limit, stacks = config.max_position_embeddings, []
    for stack, tokens in zip(STACKS, capacities(max_source_tokens, limit, limit), strict=True):
        name, heads = f"{stack}.positions.weight", getattr(config, f"{stack}_attention_heads")
        weights[name] = positions(config, weights.get(name), torch.arange(tokens))
        stacks.append(
            StackConfig(
                len(weights.get(f"{stack}.embedding", ())),
                getattr(config, f"{stack}_layers"),
                heads,
                head_size(config.d_model, heads),
                getattr(config, f"{stack}_ffn_dim"),
                tokens,
            )
        )
    if (bias := weights.pop("head.bias", None)) is not None and bias.any():
        weights["head.bias"] = bias.flatten()
    return EncoderDecoderConfig(
        stacks[0],
        stacks[1],
        config.d_model,
        supported_activation(config.activation_function),
        head_bias="head.bias" in weights,
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        **form,  # type: ignore[arg-type]
    )


def _learned(config: Any, saved: Tensor | None, rows: Tensor) -> Tensor:
    return torch.empty(0) if saved is None else saved[BART_OFFSET : BART_OFFSET + len(rows)]


def _marian_sinusoids(config: Any, saved: Tensor | None, rows: Tensor) -> Tensor:
    return sinusoids(rows, config.d_model, False) if saved is None else saved[: len(rows)]


def _fairseq_sinusoids(config: Any, saved: Tensor | None, rows: Tensor) -> Tensor:
    return sinusoids(rows + config.pad_token_id + 1, config.d_model, False, reach_end=True)


def check_ties(config: Any, saved_config: dict[str, Any], weights: Weights) -> None:
    """Versions of transformers disagree on which of two tied weights counts if they differ."""
    if saved_config.get("tie_word_embeddings") is False:
        if "lm_head.weight" not in weights:
            raise ExportError("The checkpoint lacks lm_head.weight, which its config does not tie.")
        return
    tied = ["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
    if not getattr(config, "share_encoder_decoder_embeddings", True):
        tied = tied[2:]
    # transformers 5 saves T5 v1.1 and mT5 as tied, though they have heads of their own.
    if _scales_outputs(config) or not hasattr(config, "feed_forward_proj"):
        tied.append("lm_head.weight")
    saved = [name for name in tied if name in weights]
    for name in saved[1:]:
        if not torch.equal(weights[name].float(), weights[saved[0]].float()):
            raise ExportError(
                f"The checkpoint's {name} differs from {saved[0]}, to which its config ties it; "
                f"pass --ignore {name} to use the tied weights, or set tie_word_embeddings to "
                "false in config.json if it was trained apart."
            )


@dataclass(frozen=True)
class TextFamily:
    signature: str
    table: WeightTable
    configure: Callable[[Any, Weights, int | None], EncoderDecoderConfig]
    """Also adds the weights that transformers computes and does not save."""
    prompted: bool = False
    """Whether a prefix tells it its task."""

    def load(self, config: Any, saved: Weights, max_source_tokens: int | None) -> EncoderDecoder:
        weights = rename(saved, self.table)
        # Of weights that are tied, a checkpoint may keep any one.
        kept = ("shared", "decoder.embedding", "encoder.embedding", "head.weight")
        if (tied := next((weights[name] for name in kept if name in weights), None)) is not None:
            weights = dict.fromkeys(kept[1:], tied) | weights
        weights.pop("shared", None)
        own = self.configure(config, weights, max_source_tokens)
        return build(lambda: EncoderDecoder(own), weights)


_T5 = TextFamily("encoder.block.0.layer.0.SelfAttention.q.weight", T5_WEIGHTS, _t5, prompted=True)
_LIKE_BART = "encoder.layers.0.self_attn.q_proj.weight"
TEXT_FAMILIES = {
    "t5": _T5,
    "mt5": _T5,
    "marian": TextFamily(_LIKE_BART, BART_WEIGHTS, partial(_like_bart, _marian_sinusoids)),
    "bart": TextFamily(
        _LIKE_BART, BART_WEIGHTS, partial(_like_bart, _learned, embedding_norm=True)
    ),
    "mbart": TextFamily(
        _LIKE_BART,
        BART_WEIGHTS,
        partial(_like_bart, _learned, embedding_norm=True, pre_norm=True, final_norm=True),
    ),
    "m2m_100": TextFamily(
        _LIKE_BART,
        BART_WEIGHTS,
        partial(_like_bart, _fairseq_sinusoids, pre_norm=True, final_norm=True),
    ),
}
