"""Tiny random configs with real tokenizers, from a text to what `generate` writes."""

import json
import shutil

import numpy as np
import peft
import pytest
import safetensors.torch
import sentencepiece
import tokenizers
import torch
import transformers

from benchmarks.random_models import TASKS, TOY, random_sentences, randomize, save_random_model
from regard import load_translator
from regard.errors import ExportError, InputError
from regard.export import export_bundle
from regard.export.checkpoints.finding import find_checkpoint
from regard.export.exporter import make_recipe
from regard.export.translation import probe_sentences
from regard.export_options import ExportOptions
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.translation.tokenizer import Tokenizer

SENTENCES = random_sentences(8, np.random.default_rng(0), 1, 6)
SIZES = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "max_position_embeddings": 200}
SIZES |= {"encoder_attention_heads": 2, "decoder_attention_heads": 8}
SIZES |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 40}


def assert_same_as_generate(folder, bundle, source, target, prefix="", own=None, start=False):
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")
    tokenizer, forced = transformers.AutoTokenizer.from_pretrained(folder), {}
    if own:
        tokenizer.src_lang = own[0]
        setting = "decoder_start_token_id" if start else "forced_bos_token_id"
        forced = {setting: tokenizer.convert_tokens_to_ids(own[1])}
    expected = []
    for sentence in SENTENCES:
        ids = tokenizer(prefix + sentence, return_tensors="pt").input_ids
        limit = 3 * ids.shape[1] + 16 + (oracle.generation_config.min_length or 0)
        [output] = oracle.generate(ids, max_new_tokens=limit, use_cache=False, **forced)
        words = [
            x for x in output[1:].tolist() if x not in getattr(tokenizer, "id_to_lang_token", ())
        ]
        expected.append(tokenizer.decode(words, skip_special_tokens=True))
    assert len(set(expected)) > 2
    with load_translator(bundle.folder, precision="fp32") as translator:
        found = translator.translate_in_detail(SENTENCES, target, source, format="raw")
        runner = Runner(Sessions(GraphFiles.of(bundle, "fp32"), translator.device))
        maps = SentenceEngine(runner, translator.spec).explain(ids[0].tolist(), output[1:].tolist())
    theirs = oracle(ids, decoder_input_ids=output[None], output_attentions=True, use_cache=False)
    for kind, layers in maps.items():
        expected_layers = torch.cat(theirs[f"{kind}_attentions"]).detach().numpy()
        assert np.abs(layers - expected_layers).max() < 1e-4
    assert [each.text.strip() for each in found] == [each.strip() for each in expected]


def save_like_bart(folder, model_type, tokenizer, generation, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    fixed = {k: v.clone() for k, v in model.state_dict().items() if "embed_positions" in k}
    randomize(model)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            # Strong sublayers, or each token would only predict itself.
            weight *= 4 if name.endswith(("out_proj.weight", "fc2.weight")) else 1
        getattr(model, "final_logits_bias", torch.zeros(1)).normal_(0, 0.3)
    if model_type == "marian":
        model.load_state_dict(fixed, strict=False)
    model.generation_config.update(forced_eos_token_id=None, **generation)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def numbered(path, pieces):
    path.write_text(json.dumps({piece: n for n, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


@pytest.mark.parametrize(
    ("seed", "changes", "generation"),
    [
        (2, {}, {}),
        (2, {"d_kv": 5, "num_decoder_layers": 3}, {"num_beams": 3, "early_stopping": True}),
        (2, {}, {"num_beams": 8, "length_penalty": 0.6}),
        (2, {}, {"num_beams": 2, "length_penalty": 2.0, "early_stopping": "never"}),
        (3, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, {"num_beams": 4}),
        (2, {}, {"repetition_penalty": 1.5, "min_new_tokens": 0, "suppress_tokens": [7, 9]}),
        (2, {}, {"repetition_penalty": 1.3, "num_beams": 3, "no_repeat_ngram_size": 1}),
    ],
)
def test_t5(seed, changes, generation, tmp_path):
    folder = save_random_model(tmp_path / "in", "t5", seed, **TOY["t5"] | changes)
    settings = {"decoder_start_token_id": 0, "eos_token_id": 1, "pad_token_id": 0} | generation
    (folder / "generation_config.json").write_text(json.dumps(settings))
    bundle = export_bundle(folder, tmp_path / "out")
    assert_same_as_generate(folder, bundle, "en", "fr", TASKS["translation_en_to_fr"]["prefix"])


@pytest.mark.parametrize(
    ("beams", "codes", "separate"),
    [(1, [], False), (4, [">>fr<<", ">>ita<<"], False), (2, [], True)],
)
def test_marian(beams, codes, separate, tmp_path, train_pieces):
    spm = [tmp_path / "source.spm", tmp_path / "target.spm"]
    source, target = train_pieces(spm[0], "unigram")[3:], train_pieces(spm[1], "unigram", 70)[3:]
    pieces = list(dict.fromkeys(["</s>", "<unk>", "<pad>", *codes, *target, *source]))
    tokenizer = transformers.MarianTokenizer(
        *map(str, spm),
        numbered(tmp_path / "vocab.json", pieces),
        numbered(tmp_path / "target.json", pieces[:3] + target[::-1]) if separate else None,
        source_lang="en",
        target_lang="ROMANCE" if codes else "de",
        separate_vocabs=separate,
    )
    # Banning a third of the vocabulary makes both the ban and renormalizing matter.
    banned = [[2], *([n] for n in range(5, 70, 3))]
    folder = save_like_bart(
        tmp_path / "in",
        "marian",
        tokenizer,
        {"num_beams": beams, "bad_words_ids": banned, "renormalize_logits": not separate},
        vocab_size=len(pieces),
        decoder_vocab_size=70 if separate else len(pieces),
        share_encoder_decoder_embeddings=not separate,
        activation_function="swish",
        scale_embedding=True,
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), 2),
    )
    bundle = export_bundle(folder, tmp_path / "out")
    assert "fp16" in bundle.manifest.precisions
    assert_same_as_generate(folder, bundle, "en", *(("it", ">>ita<< ") if codes else ("de",)))


@pytest.mark.parametrize(
    "generation",
    [{}, {"num_beams": 4, "no_repeat_ngram_size": 3, "min_length": 9, "length_penalty": 2.0}],
)
def test_bart(generation, tmp_path, corpus):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(
        corpus, 300, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    )
    model = json.loads(trained.to_str())["model"]
    tokenizer = transformers.BartTokenizer(model["vocab"], list(map(tuple, model["merges"])))
    generation = generation | {"forced_bos_token_id": 0}
    folder = save_like_bart(tmp_path / "in", "bart", tokenizer, generation, vocab_size=300)
    with pytest.raises(ExportError, match="--pair en:de"):
        export_bundle(folder, tmp_path / "out")
    bundle = export_bundle(folder, tmp_path / "out", pair="en-nl")
    assert "fp16" in bundle.manifest.precisions
    assert_same_as_generate(folder, bundle, "en", "nl")


def test_m2m100(tmp_path, train_pieces):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *train_pieces(tmp_path / "spm", "bpe")[:2:-1]]
    vocabulary = numbered(tmp_path / "vocab.json", pieces)
    tokenizer = transformers.M2M100Tokenizer(vocabulary, str(tmp_path / "spm"))
    folder = save_like_bart(
        tmp_path / "in", "m2m_100", tokenizer, {"num_beams": 3}, vocab_size=len(pieces) + 100
    )
    bundle = export_bundle(folder, tmp_path / "out")
    assert len(bundle.manifest.spec.language_names) == 100
    assert_same_as_generate(folder, bundle, "fr", "he", own=("fr", "__he__"))


def save_marian(folder, pieces, **languages):
    """A tiny Marian model over the `spm` file in a folder, with these pieces in its vocabulary."""
    pieces = ["</s>", "<unk>", "<pad>", *pieces]
    files = str(folder / "spm"), str(folder / "spm"), numbered(folder / "vocab.json", pieces)
    tokenizer = transformers.MarianTokenizer(*files, **languages)
    settings = dict.fromkeys(("pad_token_id", "decoder_start_token_id"), 2)
    settings |= dict.fromkeys(("vocab_size", "decoder_vocab_size"), len(pieces))
    return save_like_bart(folder / "in", "marian", tokenizer, {}, **settings), tokenizer


@pytest.mark.parametrize(("family", "kind"), [("marian", "unigram"), ("m2m_100", "bpe")])
def test_a_piece_that_the_vocabulary_lacks_is_unknown(family, kind, tmp_path, train_pieces, corpus):
    pieces = [x for n, x in enumerate(train_pieces(tmp_path / "spm", kind)[3:]) if n % 4 != 3]
    if family == "marian":
        folder, theirs = save_marian(tmp_path, pieces, source_lang="en", target_lang="de")
    else:
        pieces = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
        vocabulary = numbered(tmp_path / "vocab.json", pieces)
        theirs = transformers.M2M100Tokenizer(vocabulary, str(tmp_path / "spm"))
        folder = save_like_bart(tmp_path / "in", family, theirs, {}, vocab_size=len(pieces) + 108)
    bundle = export_bundle(folder, tmp_path / "out", precisions=[])
    spec = bundle.manifest.spec
    own = Tokenizer(bundle.read("tokenizer.json").decode(), spec.language_tokens)
    texts = [*corpus, "the 東京 train ☃"]
    expected = theirs(texts).input_ids
    assert sum(theirs.unk_token_id in each for each in expected) > 20
    assert [own.encode(text, "en") for text in texts] == expected
    assert own.decode(range(spec.vocabulary_size - 8 * (family != "marian"), 400)) == ""
    with load_translator(bundle.folder) as translator:
        assert len(translator.translate_in_detail(SENTENCES, "de", "en", format="raw")) == 8


@pytest.mark.parametrize("language", ["zh", "ja", "th", "ar", "hi", "de"])
def test_a_model_is_checked_on_its_own_source_language(language, tmp_path, train_pieces):
    sentences = probe_sentences.SENTENCES[language]
    size = len(set("".join(sentences))) + 10
    pieces = train_pieces(tmp_path / "spm", "bpe", size, sentences)[3:]
    folder, theirs = save_marian(tmp_path, pieces, source_lang=language, target_lang="en")
    golden = make_recipe(find_checkpoint(str(folder), None), ExportOptions(), None).golden
    rows = zip(golden["sources"].tolist(), golden["source_lengths"], strict=True)
    assert [row[:length] for row, length in rows] == theirs(sentences[:2]).input_ids


def test_nllb(tmp_path, corpus):
    trained = tokenizers.SentencePieceBPETokenizer()
    trained.train_from_iterator(corpus, 120, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    model = json.loads(trained.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(model["vocab"], list(map(tuple, model["merges"])))
    folder = save_like_bart(tmp_path / "in", "m2m_100", tokenizer, {}, vocab_size=len(tokenizer))
    bundle = export_bundle(folder, tmp_path / "out")
    names = bundle.manifest.spec.language_names
    assert (len(names), names["de"], names["zh-Hant"]) == (202, "German", "Chinese (Traditional)")
    assert_same_as_generate(folder, bundle, "deu_Latn", "zh-TW", own=("deu_Latn", "zho_Hant"))
    with load_translator(bundle.folder) as translator:
        texts = ["Das Wetter ist heute sehr schön.", "Il fait très beau aujourd'hui."]
        found = translator.translate_in_detail(texts, "en")
    assert [each.detected.language for each in found] == ["de", "fr"]


def save_like_t5(folder, model_type, vocabulary_size, **settings):
    """A model with a head of its own, beside the SentencePiece model that is in the folder."""
    torch.manual_seed(0)
    settings |= TOY["t5"] | {"vocab_size": vocabulary_size, "feed_forward_proj": "gated-gelu"}
    config = transformers.AutoConfig.for_model(model_type, tie_word_embeddings=False, **settings)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    randomize(model)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight *= config.d_kv**-0.5 if name.endswith(".q.weight") else 1
        model.shared.weight.normal_()
    model.save_pretrained(folder)
    return folder


def assert_has_every_precision(bundle):
    checks = bundle.manifest.checks
    assert (checks["fp16"].passed, checks["int8"].distance < 0.15) == (True, True)


def test_mt5(tmp_path, train_pieces):
    markers = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    train_pieces(tmp_path / "spiece.model", "unigram", 346, byte_fallback=True, **markers)
    (tmp_path / "tokenizer_config.json").write_text('{"extra_ids": 0}')
    folder = save_like_t5(tmp_path, "mt5", 346)
    with pytest.raises(ExportError, match="give --prefix"):
        export_bundle(folder, tmp_path / "out", pair="en:sw")
    bundle = export_bundle(folder, tmp_path / "out", pair="en:sw", prefix="to {target}: ")
    assert_has_every_precision(bundle)
    assert_same_as_generate(folder, bundle, "en", "sw", "to Swahili: ")


def test_madlad(tmp_path, train_pieces):
    tags = ["<2de>", "<2en>", "<2zh>", "<2zh_Hant>", "<2>", "<2Arab>", "<2CA>", "<2translate>"]
    train_pieces(tmp_path / "spiece.model", "unigram", 98, user_defined_symbols=tags)
    markers = {"extra_ids": 0, "pad_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(markers))
    numbers = {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    folder = save_like_t5(tmp_path, "t5", 98, **numbers)
    # The published files keep their embeddings under the decoder's name alone.
    published = shutil.copytree(folder, tmp_path / "published")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    safetensors.torch.save_file(weights, published / "model.safetensors", {"format": "pt"})
    bundle = export_bundle(published, tmp_path / "out")
    assert list(bundle.manifest.spec.language_names) == ["de", "en", "zh", "zh-Hant"]
    assert_has_every_precision(bundle)
    assert_same_as_generate(folder, bundle, "de", "zh-TW", "<2zh_Hant> ")
    own = Tokenizer(bundle.read("tokenizer.json").decode())
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "spiece.model"))
    assert own.encode("<2de> the ☃ train", "en") == pieces.encode("<2de> the ☃ train", add_eos=True)


def save_mbart(folder, train_pieces, tokenizer_class, **languages):
    train_pieces(folder / "sentencepiece.bpe.model", "unigram")
    tokenizer = tokenizer_class.from_pretrained(folder, **languages)
    settings = {"vocab_size": len(tokenizer), "scale_embedding": True, "decoder_start_token_id": 2}
    return save_like_bart(folder / "in", "mbart", tokenizer, {"num_beams": 3}, **settings)


def test_mbart_50(tmp_path, train_pieces):
    folder = save_mbart(tmp_path, train_pieces, transformers.MBart50Tokenizer)
    bundle = export_bundle(folder, tmp_path / "out")
    names = bundle.manifest.spec.language_names
    assert (len(names), names["en"], names["zh"]) == (52, "English", "Chinese")
    assert_has_every_precision(bundle)
    assert_same_as_generate(folder, bundle, "fr_XX", "uk", own=("fr_XX", "uk_UA"))


def test_mbart_serves_the_pair_that_it_was_saved_with(tmp_path, train_pieces):
    languages = {"src_lang": "de_DE", "tgt_lang": "ro_RO"}
    folder = save_mbart(tmp_path, train_pieces, transformers.MBartTokenizer, **languages)
    bundle = export_bundle(folder, tmp_path / "out")
    assert list(bundle.manifest.spec.language_names) == ["de", "ro"]
    assert_has_every_precision(bundle)
    assert_same_as_generate(folder, bundle, "de", "ro", own=("de_DE", "ro_RO"), start=True)


def test_mbart_is_told_its_one_pair(tmp_path, train_pieces):
    folder = save_mbart(tmp_path, train_pieces, transformers.MBartTokenizer)
    for pairs in (None, ["en:ro", "ro:en"]):
        with pytest.raises(ExportError, match="serves one language pair"):
            export_bundle(folder, tmp_path / "out", pair=pairs)
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], pair="fr:et")
    assert_same_as_generate(folder, bundle, "fr", "et", own=("fr_XX", "et_EE"), start=True)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_for_mbart_50(tmp_path, train_pieces):
    folder = save_mbart(tmp_path, train_pieces, transformers.MBart50Tokenizer)
    targets = ["q_proj", "out_proj", "fc1", "embed_tokens"]
    config = peft.LoraConfig(target_modules=targets, lora_alpha=1, init_lora_weights=False)
    model = peft.get_peft_model(transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), config)
    model.save_pretrained(tmp_path / "lora")
    bundle = export_bundle(tmp_path / "lora", tmp_path / "out", precisions=[], pair="fr:uk")
    model.save_pretrained(folder)  # where transformers lays it over the base by itself
    assert_same_as_generate(folder, bundle, "fr", "uk", own=("fr_XX", "uk_UA"))


def test_a_trainers_file_borrows_its_base_and_takes_new_pairs(checkpoints, tmp_path):
    weights = safetensors.torch.load_file(checkpoints / "t5" / "model.safetensors")
    state = {f"model.{name}": tensor for name, tensor in weights.items()}
    torch.save({"state_dict": state}, saved := tmp_path / "last.ckpt")
    with pytest.raises(ExportError, match="--base"):
        export_bundle(saved, tmp_path / "out")
    options = {"base": checkpoints / "t5", "pair": ["en:nl", "nl:en:back: "]}
    with pytest.raises(ExportError, match="no prefix for en to nl"):
        export_bundle(saved, tmp_path / "out", **options)
    bundle = export_bundle(saved, tmp_path / "out", prefix="into {target}: ", **options)
    assert_same_as_generate(checkpoints / "t5", bundle, "en", "nl", "into Dutch: ")
    assert_same_as_generate(checkpoints / "t5", bundle, "nl", "en", "back: ")
    with load_translator(bundle.folder) as translator, pytest.raises(InputError, match="en to nl"):
        translator.translate("The train.", "de")


def test_the_longest_input_can_be_raised(checkpoints, tmp_path):
    bundle = export_bundle(checkpoints / "t5", tmp_path / "out", max_source_tokens=400)
    with load_translator(bundle.folder) as translator:
        assert translator.translate("z" * 300, "de", format="raw")
        with pytest.raises(InputError, match="limit of 384"):
            translator.translate("z" * 400, "de", format="raw")
