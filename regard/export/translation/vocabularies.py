"""Brings every tokenizer into the one format that the runtime reads."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors
from transformers.tokenization_utils_base import generate_merges

from regard.errors import ExportError, first_line
from regard.runtime.translation.tokenizer import END_OF_VOCABULARY
from regard.text_files import decode_text

_PROTOS: Any = sentencepiece_model_pb2  # its classes are made as it is imported
_PIECE, _TRAINER = _PROTOS.ModelProto.SentencePiece, _PROTOS.TrainerSpec


def from_transformers(theirs: Any) -> tuple[tokenizers.Tokenizer, tokenizers.Tokenizer | None]:
    """The source's tokenizer, and the target's if it needs its own.

    Neither adds a language in front, which is left to the runtime.
    """
    if hasattr(theirs, "backend_tokenizer"):
        own, target = tokenizers.Tokenizer.from_str(theirs.backend_tokenizer.to_str()), None
        if not hasattr(theirs, "src_lang") or ends_with_language(theirs):
            return own, None
    elif hasattr(theirs, "spm_source"):  # Marian, whose vocabulary has both sides' pieces
        markers, ids = theirs.all_special_tokens, theirs.encoder | theirs.get_added_vocab()
        proto = theirs.spm_source.serialized_model_proto()
        own = from_sentencepiece(proto, ids, [*markers, *theirs.supported_language_codes])
        target = _decoder_only(theirs.target_encoder if theirs.separate_vocabs else ids, markers)
    elif hasattr(theirs, "lang_token_to_id"):  # M2M100
        ids, target = theirs.encoder | theirs.lang_token_to_id, None
        markers = [*theirs.all_special_tokens, *theirs.lang_token_to_id]
        own = from_sentencepiece(theirs.sp_model.serialized_model_proto(), ids, markers)
    else:
        raise ExportError(f"The tokenizer {type(theirs).__name__} is not supported.")
    frame(own, f"{{}} {theirs.eos_token}")
    return own, target


def mend_unknown_token(theirs: Any) -> None:
    """Makes a tokenizer read unknown characters as its own `<unk>`, as SentencePiece does.

    transformers 5 gives every T5 the number 2 for those, which in MADLAD ends the sentence.
    """
    if not isinstance(theirs, transformers.T5Tokenizer):
        return
    definition = json.loads(theirs.backend_tokenizer.to_str())
    if definition["model"]["unk_id"] != theirs.unk_token_id:
        definition["model"]["unk_id"] = theirs.unk_token_id
        theirs.backend_tokenizer.model = tokenizers.Tokenizer.from_str(json.dumps(definition)).model


def ends_with_language(theirs: Any) -> bool:
    """Whether a text's language follows it, as in the first mBART. mBART-50 puts it in front."""
    return isinstance(theirs, transformers.MBartTokenizer)


def from_file(path: Path) -> tokenizers.Tokenizer:
    data = path.read_bytes()
    try:
        if path.suffix == ".json":
            return tokenizers.Tokenizer.from_str(decode_text(data, path))
        return from_sentencepiece(data)
    except Exception as error:  # both libraries raise plain exceptions
        raise ExportError(
            f"{path} is not a tokenizer.json or a SentencePiece model: {first_line(error)}"
        ) from error


def from_sentencepiece(
    serialized: bytes, ids: Mapping[str, int] | None = None, markers: Iterable[str] = ()
) -> tokenizers.Tokenizer:
    """`ids` is the model's own numbering of the pieces, where it has one."""
    proto = _PROTOS.ModelProto.FromString(serialized)
    trainer, normalizer = proto.trainer_spec, proto.normalizer_spec
    ids = ids or {each.piece: index for index, each in enumerate(proto.pieces)}
    ids = {**ids, **_spare_ids(proto.pieces, ids)}
    scores = {each.piece: each.score for each in proto.pieces if each.piece in ids}
    unused = (each.piece for each in proto.pieces if each.type in (_PIECE.CONTROL, _PIECE.UNKNOWN))
    markers = [each for each in dict.fromkeys([*unused, *markers]) if each in ids]
    kept = {*scores, *markers, END_OF_VOCABULARY}
    known = {index: piece for piece, index in ids.items() if piece in kept}
    # No text matches a piece with a space in it, so those fill the numbers that are not ours.
    pieces = [known.get(index, f"<unused {index}>") for index in range(max(ids.values()) + 1)]
    if trainer.model_type == _TRAINER.UNIGRAM:
        scored = [(piece, scores.get(piece, 0.0)) for piece in pieces]
        model: Any = models.Unigram(scored, ids[trainer.unk_piece], trainer.byte_fallback)
    elif trainer.model_type == _TRAINER.BPE:
        merges = generate_merges({piece: ids[piece] for piece in scores}, scores)
        taken = set(ids.values())
        numbered = {piece: n for n, piece in enumerate(pieces) if n not in taken} | dict(ids)
        model = models.BPE(
            numbered,
            merges,
            unk_token=trainer.unk_piece,
            fuse_unk=True,
            byte_fallback=trainer.byte_fallback,
        )
    else:
        raise ExportError("Only SentencePiece's unigram and BPE models are supported.")

    tokenizer = tokenizers.Tokenizer(model)
    steps: list[Any] = [normalizers.Strip(), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
    steps *= normalizer.remove_extra_whitespaces
    if normalizer.precompiled_charsmap:
        steps.insert(0, normalizers.Precompiled(normalizer.precompiled_charsmap))
    scheme: Any = "always" if normalizer.add_dummy_prefix else "never"
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    joining = [decoders.ByteFallback(), decoders.Metaspace(prepend_scheme=scheme)]
    tokenizer.decoder = decoders.Sequence(joining)
    tokenizer.add_special_tokens(markers)
    return tokenizer


def frame(tokenizer: tokenizers.Tokenizer, template: str) -> None:
    """Have it put markers around every text, as in `<s> {} </s>`."""
    parts = template.replace("{}", " {} ").split()
    if parts.count("{}") != 1:
        raise ExportError("--source-template needs one {} for the text, as in '<bos> {} <eos>'.")
    markers = {each: marker_id(tokenizer, each) for each in parts if each != "{}"}
    tokenizer.post_processor = processors.TemplateProcessing(
        single=["$A" if each == "{}" else each for each in parts], special_tokens=[*markers.items()]
    )


def marker_id(tokenizer: tokenizers.Tokenizer, marker: str) -> int:
    """A marker's number. From then on the tokenizer leaves it out of what it decodes."""
    if (found := tokenizer.token_to_id(marker)) is None:
        raise ExportError(f"The tokenizer has no token {marker!r}.")
    tokenizer.add_special_tokens([marker])
    return int(found)


def embedded_vocabulary(tokenizer: tokenizers.Tokenizer, added: bool = True) -> dict[str, int]:
    """The tokens that reach the model under their own numbers."""
    numbers: dict[str, int] = tokenizer.get_vocab(with_added_tokens=added)
    if (end := numbers.get(END_OF_VOCABULARY)) is None:
        return numbers
    return {token: number for token, number in numbers.items() if number < end}


def _spare_ids(pieces: Iterable[Any], ids: Mapping[str, int]) -> dict[str, int]:
    """Numbers past the model's own for the pieces that it lacks.

    transformers splits a text with all the pieces, and only then writes `<unk>` for these.
    Leaving them out would split it differently.
    """
    unwritten = _PIECE.CONTROL, _PIECE.UNKNOWN, _PIECE.UNUSED
    missing = [x.piece for x in pieces if x.piece not in ids and x.type not in unwritten]
    if not missing:
        return {}
    numbered = enumerate([END_OF_VOCABULARY, *missing], max(ids.values()) + 1)
    return {piece: number for number, piece in numbered}


def _decoder_only(ids: Mapping[str, int], markers: Iterable[str]) -> tokenizers.Tokenizer:
    """It has every piece and no scores, so it also tells which letters can be written."""
    by_id = {index: piece for piece, index in ids.items()}
    pieces = [(by_id.get(index, f"<unused {index}>"), -1.0) for index in range(max(by_id) + 1)]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces, ids["<unk>"], False))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens([each for each in markers if each in ids])
    return tokenizer
