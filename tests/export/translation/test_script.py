"""`torch.nn.Transformer`, as training scripts wrap it."""

import math

import numpy as np
import pytest
import sentencepiece
import torch
from torch import nn

from benchmarks.random_models import random_sentences, randomize
from regard import load_translator
from regard.errors import ExportError
from regard.export import export_bundle

WIDTH = 24
OPTIONS = {"heads": 4, "activation": "relu", "norm": "post", "scale_embeddings": True}
OPTIONS |= {"pair": "en:qaa", "start_token": "<s>", "end_token": "</s>"}


class Script(nn.Module):
    def __init__(self, names, saved_positions=True, halves=False, scale=True, **settings):
        super().__init__()
        self.names, self.scale = names, math.sqrt(WIDTH) if scale else 1
        layers = nn.Embedding(90, WIDTH), nn.Embedding(70, WIDTH), nn.Linear(WIDTH, 70)
        for name, layer in zip(names, layers, strict=True):
            self.add_module(name, layer)
        self.transformer = nn.Transformer(WIDTH, 4, 2, 3, 40, dropout=0, **settings)
        angles = torch.arange(150)[:, None] * torch.exp(
            -torch.arange(0, WIDTH, 2) * math.log(1e4) / WIDTH
        )
        table = torch.stack([angles.sin(), angles.cos()], 1 if halves else 2).reshape(-1, 1, WIDTH)
        self.pos_encoder = nn.Module()
        self.pos_encoder.register_buffer("pe", table, persistent=saved_positions)

    @torch.no_grad()
    def greedy(self, source):
        embed_source, embed_target, output = (getattr(self, name) for name in self.names)
        target = [1]
        while target[-1] != 2 and len(target) <= 3 * len(source) + 16:
            x, y = (
                embed(torch.tensor(ids)[:, None]) * self.scale + self.pos_encoder.pe[: len(ids)]
                for embed, ids in ((embed_source, source), (embed_target, target))
            )
            mask = nn.Transformer.generate_square_subsequent_mask(len(target))
            target.append(int(output(self.transformer(x, y, tgt_mask=mask))[-1].argmax()))
        return target


@pytest.fixture
def options(tmp_path, train_pieces):
    train_pieces(tmp_path / "en.model", "unigram")
    train_pieces(tmp_path / "qaa.model", "bpe", 70)
    files = {"tokenizer": tmp_path / "en.model", "target_tokenizer": tmp_path / "qaa.model"}
    return OPTIONS | files | {"source_template": "<s> {} </s>"}


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    ("names", "settings", "extra"),
    [
        (("src_tok_emb", "tgt_tok_emb", "generator"), {}, {}),
        (
            ("encoder_embedding", "decoder_embedding", "fc_out"),
            {"saved_positions": False, "norm_first": True, "activation": "gelu"},
            {"positions": "interleaved", "norm": "pre", "activation": "gelu"},
        ),
        (
            ("first", "second", "last"),
            {"saved_positions": False, "halves": True, "scale": False},
            {
                "positions": "halves",
                "scale_embeddings": False,
                "weight_names": ["source=first", "target=second"],
            },
        ),
    ],
)
def test_translations_match_the_scripts_own(names, settings, extra, options, tmp_path):
    torch.manual_seed(1)
    model = randomize(Script(names, **settings)).eval()
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"model_state_dict": state, "optimizer": {}}, tmp_path / "model.pt")
    bundle = export_bundle(tmp_path / "model.pt", tmp_path / "out", **options | extra)
    source, target = (
        sentencepiece.SentencePieceProcessor(model_file=str(options[name]))
        for name in ("tokenizer", "target_tokenizer")
    )
    sentences = random_sentences(8, np.random.default_rng(1), 1, 6)
    outputs = [model.greedy([1, *source.encode(each), 2]) for each in sentences]
    expected = [target.decode([token for token in each if token]).strip() for each in outputs]
    assert len(set(expected)) > 2
    with load_translator(bundle.folder, precision="fp32") as translator:
        found = translator.translate_in_detail(sentences, "qaa", format="raw")
    assert [each.text.strip() for each in found] == expected


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_nothing_is_guessed(options, tmp_path):
    torch.save(Script(("a", "b", "c")).state_dict(), tmp_path / "unclear.pt")
    with pytest.raises(ExportError, match=r"--weight-names ROLE=a\.weight"):
        export_bundle(tmp_path / "unclear.pt", tmp_path / "out", **options)
    torch.save(Script(("src_emb", "tgt_emb", "out"), False).state_dict(), tmp_path / "model.pt")
    missing = "--heads, --activation, --norm, --scale-embeddings, --pair, .*--positions"
    with pytest.raises(ExportError, match=missing):
        export_bundle(tmp_path / "model.pt", tmp_path / "out")
    del options["target_tokenizer"]
    with pytest.raises(ExportError, match="90 tokens and the model 70"):
        export_bundle(tmp_path / "model.pt", tmp_path / "out", positions="halves", **options)
