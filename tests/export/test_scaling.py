import pytest
import torch

from regard.export import scaling
from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, StackConfig


@pytest.fixture
def model():
    torch.manual_seed(0)
    stack = StackConfig(200, layers=2, heads=2, head_size=8, inner_width=32, max_tokens=40)
    model = EncoderDecoder(EncoderDecoderConfig(stack, stack, 16)).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(0, 0.3)
    for projection in model.memory_projections():  # channels of very different sizes
        projection.weight *= torch.logspace(-1, 1, 16)[:, None]
    return model


def test_a_bounded_memory_fills_its_range_and_changes_no_logit(model):
    source, positions = torch.randint(200, (8, 30)), torch.arange(30)
    encoded = model.encode(source, positions)
    expected = model.decode(source, positions, encoded)
    assert model.memorize(encoded).abs().max() > 2
    scaling.bound_caches(model, [])
    peaks = model.memorize(encoded).abs().amax((0, 1))
    assert 0.25 < peaks.min() < peaks.max() <= 1
    torch.testing.assert_close(model.decode(source, positions, encoded), expected)
