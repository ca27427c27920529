"""The families of picture classifiers: how to tell each one, and its library's habits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from regard.export.checkpoints.tables import WeightTable
from regard.export.vision.weight_names import (
    ORIGINAL_SWIN,
    TIMM_BEIT,
    TIMM_CLIP,
    TIMM_SIGLIP,
    TIMM_SWIN,
    TIMM_SWINV2,
    TIMM_VIT,
    TORCHVISION_SWIN,
    TORCHVISION_SWINV2,
    TORCHVISION_VIT,
    TRANSFORMERS_BEIT,
    TRANSFORMERS_CLIP,
    TRANSFORMERS_DINOV2,
    TRANSFORMERS_SIGLIP,
    TRANSFORMERS_SWIN,
    TRANSFORMERS_SWINV2,
    TRANSFORMERS_VIT,
)
from regard.models.swin import SHIFT_MASK, Grid

Windows = Callable[[Grid, int], tuple[Grid, Grid]]
"""From a stage's grid and the model's window, to the stage's window and shift."""


def _shift(side: int, window: int) -> int:
    return window // 2 if side > window else 0


def _square_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    size, shift = min(*grid, window), _shift(min(grid), window)
    return (size, size), (shift, shift)


def _padded_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    return (window, window), (_shift(grid[0], window), _shift(grid[1], window))


def _shrunk_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    return (min(grid[0], window), min(grid[1], window)), _padded_windows(grid, window)[1]


@dataclass(frozen=True)
class Family:
    name: str
    library: str
    signature: str
    """The end of a weight's name that no family before it has."""
    table: WeightTable
    norm_epsilon: float
    activation: str = "gelu"
    model_types: tuple[str, ...] = ()
    """What a transformers config calls it."""
    needs: tuple[str, ...] = ()
    """The options that its weights cannot show, and that have no one default."""
    unbiased: tuple[str, ...] = ()
    """The ends of the names of the layers that the library runs with no bias."""

    @property
    def architecture(self) -> Literal["vit", "swin"]:
        return "vit" if isinstance(self, ViTFamily) else "swin"

    def __str__(self) -> str:
        return f"{self.name} from {self.library}"


@dataclass(frozen=True)
class ViTFamily(Family):
    needs: tuple[str, ...] = ("heads",)
    pooling: str | None = None
    """What the library's own classifier reads, unless the weights show it."""
    resampling: Mapping[str, bool] = field(default_factory=dict)
    """How the library interpolates positions."""
    any_size: bool = False
    """Whether it does so unasked, for whatever size it is given."""


@dataclass(frozen=True)
class SwinFamily(Family):
    v2: bool = False
    windows: Windows = _square_windows
    windows_from_config: bool = False
    """Whether windows fit the picture height in the model's config, whatever size it is given."""
    shift_mask: float = SHIFT_MASK
    pad_first: bool = True
    pad_patches: bool = False


_KEY, _PATCHES = ("attention.key",), ("embedding.projection",)
_MERGING = "downsample.reduction.weight"
# Checkpoints of these families come with several activations.
_WITH_ACTIVATION = ("heads", "activation")

_DINOV2 = ViTFamily(
    "DINOv2",
    "transformers",
    "encoder.layer.0.layer_scale1.lambda1",
    TRANSFORMERS_DINOV2,
    1e-6,
    model_types=("dinov2",),
    pooling="class+mean",
    any_size=True,
)
_BEIT = ViTFamily(
    "BEiT",
    "transformers",
    "encoder.layer.0.lambda_1",
    TRANSFORMERS_BEIT,
    1e-12,
    model_types=("beit",),
    unbiased=_KEY,
    pooling="pooler",
    any_size=True,
)

VISION_FAMILIES: tuple[Family, ...] = (
    SwinFamily(
        "SwinV2",
        "transformers",
        "encoder.layers.0.blocks.0.attention.self.logit_scale",
        TRANSFORMERS_SWINV2,
        1e-5,
        model_types=("swinv2",),
        needs=("window_size",),
        unbiased=_KEY,
        v2=True,
        windows_from_config=True,
        # It adds the mask twice, and cosine scores reach far enough for that to show.
        shift_mask=2 * SHIFT_MASK,
        pad_patches=True,
    ),
    SwinFamily(
        "Swin",
        "transformers",
        "embeddings.norm.weight",
        TRANSFORMERS_SWIN,
        1e-5,
        model_types=("swin",),
        pad_patches=True,
    ),
    SwinFamily("Swin", "the original release", f"layers.0.{_MERGING}", ORIGINAL_SWIN, 1e-5),
    SwinFamily(
        "SwinV2",
        "timm",
        "layers.0.blocks.0.attn.logit_scale",
        TIMM_SWINV2,
        1e-5,
        needs=("window_size",),
        unbiased=_KEY,
        v2=True,
        windows=_shrunk_windows,
        pad_first=False,
    ),
    SwinFamily(
        "Swin",
        "timm",
        f"layers.1.{_MERGING}",
        TIMM_SWIN,
        1e-5,
        windows=_shrunk_windows,
        pad_first=False,
    ),
    SwinFamily(
        "SwinV2",
        "torchvision",
        "features.1.0.attn.logit_scale",
        TORCHVISION_SWINV2,
        1e-5,
        unbiased=_KEY,
        v2=True,
        windows=_padded_windows,
    ),
    SwinFamily(
        "Swin",
        "torchvision",
        "features.2.reduction.weight",
        TORCHVISION_SWIN,
        1e-5,
        windows=_padded_windows,
    ),
    replace(
        _DINOV2,
        name="DINOv2 with registers",
        signature="embeddings.register_tokens",
        model_types=("dinov2_with_registers",),
        resampling={"antialias": True},
    ),
    _DINOV2,
    _BEIT,
    replace(_BEIT, signature="layers.0.lambda_1", model_types=()),  # as named in memory
    ViTFamily(
        "ViT",
        "transformers",
        "embeddings.cls_token",
        TRANSFORMERS_VIT,
        1e-12,
        model_types=("vit", "deit"),
    ),
    ViTFamily(
        "CLIP",
        "transformers",
        "pre_layrnorm.weight",
        TRANSFORMERS_CLIP,
        1e-5,
        model_types=("clip",),
        needs=_WITH_ACTIVATION,
        unbiased=_PATCHES,
        pooling="mean",
    ),
    ViTFamily(
        "SigLIP",
        "transformers",
        "post_layernorm.weight",
        TRANSFORMERS_SIGLIP,
        1e-6,
        activation="gelu_new",
        model_types=("siglip",),
        pooling="mean",
    ),
    ViTFamily(
        "BEiT", "timm", "blocks.0.attn.relative_position_bias_table", TIMM_BEIT, 1e-6, unbiased=_KEY
    ),
    ViTFamily(
        "CLIP",
        "timm",
        "norm_pre.weight",
        TIMM_CLIP,
        1e-5,
        needs=_WITH_ACTIVATION,
        unbiased=_PATCHES,
        resampling={"antialias": True},
    ),
    ViTFamily(
        "SigLIP",
        "timm",
        "attn_pool.latent",
        TIMM_SIGLIP,
        1e-6,
        needs=_WITH_ACTIVATION,
        pooling="pooler",
        resampling={"antialias": True},
    ),
    ViTFamily("ViT", "timm", "pos_embed", TIMM_VIT, 1e-6, resampling={"antialias": True}),
    ViTFamily(
        "ViT",
        "torchvision",
        "conv_proj.weight",
        TORCHVISION_VIT,
        1e-6,
        resampling={"align_corners": True},
    ),
)


def family_of(model_type: str) -> Family:
    """Return the family that a transformers config names, which its weights may not single out."""
    return next(family for family in VISION_FAMILIES if model_type in family.model_types)
