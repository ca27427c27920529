import copy

import pytest
import torch
import transformers

from regard.export import rewrites
from regard.export.checkpoints.reading import read_weights
from regard.export.translation.families import TEXT_FAMILIES
from regard.models.layers import Cache

SOURCE = torch.arange(3, 303).remainder(120)[None, :200]
TARGET = torch.arange(150).remainder(100)[None]


@pytest.fixture
def model(checkpoints):
    config = transformers.AutoConfig.from_pretrained(checkpoints / "t5")
    return TEXT_FAMILIES["t5"].load(
        config, read_weights([checkpoints / "t5/model.safetensors"]), None
    )


def logits_of(model):
    encoded = model.encode(SOURCE, torch.arange(SOURCE.shape[1]))
    return model.decode(TARGET, torch.arange(TARGET.shape[1]), encoded)


def test_logits_match_transformers_beyond_the_farthest_position_bucket(model, checkpoints):
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoints / "t5")
    expected = oracle(SOURCE, decoder_input_ids=TARGET).logits
    torch.testing.assert_close(logits_of(model), expected, atol=1e-4, rtol=0)


def test_steps_over_a_cache_equal_decoding_the_whole_target(model):
    config, length = model.config.decoder, SOURCE.shape[1]
    parts = model.memorize(model.encode(SOURCE, torch.arange(length))).transpose(1, 2)
    memory = [Cache(*layer.chunk(2, 1)) for layer in parts.chunk(config.layers, 1)]
    shape = 2, 1, config.heads, config.max_tokens, config.head_size
    past, expected = [Cache(*torch.zeros(shape)) for _ in memory], logits_of(model)
    for n in range(5):
        logits, past = model.step(
            TARGET[:, [n]], torch.tensor([n]), torch.tensor([length]), past, memory
        )
        torch.testing.assert_close(logits, expected[:, n], atol=1e-4, rtol=0)


def test_a_shrunk_residual_stream_stays_finite_in_half_precision(model):
    model.encoder.layers[0].feed_forward.down.weight *= 20_000
    expected = logits_of(model)
    assert not logits_of(copy.deepcopy(model).half()).isfinite().all()
    rewrites.shrink_residual_stream(model)
    torch.testing.assert_close(logits_of(model.half()).float(), expected, atol=0.1, rtol=0)
