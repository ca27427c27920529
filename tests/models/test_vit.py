import torch

from regard.models.layers import Patches
from regard.models.vit import AttentionPool, ViTConfig


def test_a_patch_alone_is_pooled_as_if_there_were_no_other():
    torch.manual_seed(0)
    patches = Patches(8, 8, 4, (1.0,) * 3, (0.0,) * 3)
    pool = AttentionPool(ViTConfig(patches, 3, 16, 1, 2, 32, "gelu", 1e-6, qkv_bias=True))
    pool.requires_grad_(False).probe.normal_()
    tokens = torch.randn(1, 4, 16)
    torch.testing.assert_close(pool.each_alone(tokens)[0], pool(tokens.transpose(0, 1)))
