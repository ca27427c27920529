"""What a checkpoint cannot say, or says wrongly. Each field is a flag and a key in a config."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from PIL import ImageColor
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from regard.errors import ExportError, describe_invalid
from regard.manifest import Resample
from regard.text_files import decode_text

OPTIONS_FILE = "regard.toml"
IMAGENET = "imagenet"
_PATHS = ("base", "labels", "tokenizer", "target_tokenizer")


def _size(value: Any) -> Any:
    if isinstance(value, str) and value != "none":
        if not re.fullmatch(r"\d+(x\d+)?", value):
            raise ValueError("give a number of pixels, or WIDTHxHEIGHT")
        return value.split("x") if "x" in value else value
    return value


def _items(value: Any) -> Any:
    return re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value


def _channels(value: Any) -> Any:
    numbers = _items(value)
    numbers = numbers if isinstance(numbers, list | tuple) else [numbers]
    if len(numbers) not in (1, 3):
        raise ValueError("give one number, or three with commas between them")
    return list(numbers) * (3 // len(numbers))


def _colour(value: Any) -> Any:
    return ImageColor.getrgb(value)[:3] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Side = Annotated[int, Field(ge=1, le=4096)]
Size = Annotated[Side | tuple[Side, Side], BeforeValidator(_size)]
"""One side, or a width and a height."""
Mean = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(gt=0, le=4)]
Byte = Annotated[int, Field(ge=0, le=255)]
Texts = Annotated[list[str], BeforeValidator(_listed)]


def _option(description: str, **limits: Any) -> Any:
    return Field(None, description=description, **limits)


class SourceOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    base: str | None = _option("For a bare file: the model id or folder that has its config.")
    ignore: Texts | None = _option("Leave out the weights whose names start so.")


class LayerOptions(BaseModel):
    heads: PositiveInt | None = _option("For a bare file: the number of attention heads.")
    activation: Literal["relu", "gelu", "gelu_new", "quick_gelu", "silu"] | None = _option(
        "For a bare file."
    )
    norm_epsilon: float | None = _option("For a bare file. [default: its library's]", gt=0)


class PictureOptions(BaseModel):
    labels: str | None = _option(f"A file with a class name a line, or {IMAGENET}.")
    head_layers: Annotated[tuple[str, ...], BeforeValidator(_items)] | None = _option(
        "A head's layers and activations in order, as fc1,relu,fc2.", min_length=1
    )
    multi_label: bool | None = _option("Score each class on its own, with a sigmoid.")
    regression: bool | None = _option("Answer with the head's own values, not with probabilities.")
    resize: Size | None = _option("The shorter side, as 256, or an exact size, as 224x224.")
    crop: Size | Literal["none"] | None = _option("The centre crop's size, or none.")
    image_size: Size | None = _option("Export for this resolution; resize and crop scale to it.")
    interpolation: Resample | None = _option("How pictures are resized.")
    mean: Annotated[tuple[Mean, Mean, Mean], BeforeValidator(_channels)] | None = _option(
        "For pixels from 0 to 1, as 0.485,0.456,0.406."
    )
    std: Annotated[tuple[Deviation, Deviation, Deviation], BeforeValidator(_channels)] | None = (
        _option("The deviation, in the same form.")
    )
    background: Annotated[tuple[Byte, Byte, Byte], BeforeValidator(_colour)] | None = _option(
        "What lies under transparency: a name or #rrggbb. [default: white]"
    )


class ViTOptions(BaseModel):
    pooling: Literal["class", "mean", "class+mean", "pooler"] | None = _option(
        "What a ViT's head reads: its class token, its patches' mean, both, or pooler_output."
    )


class SwinV2Options(BaseModel):
    window_size: Side | None = _option("For a bare SwinV2: the side of its windows.")
    pretrained_window_sizes: Annotated[tuple[Byte, ...], BeforeValidator(_items)] | None = _option(
        "For a bare SwinV2 tuned with larger windows: each stage's first, as 12,12,12,6."
    )


class TextOptions(BaseModel):
    pair: Texts | None = _option("A language pair as en:de, or with its prefix as en:de:PREFIX.")
    prefix: str | None = _option("The task's prefix; {source} and {target} are English names.")
    beam_size: int | None = _option("The default beam size.", ge=1, le=8)
    max_source_tokens: int | None = _option("The longest input. [default: 256]", ge=16, le=1024)


class ScriptOptions(BaseModel):
    """For a `torch.nn.Transformer` that a user's own script trained."""

    tokenizer: str | None = _option("For nn.Transformer: a tokenizer.json or SentencePiece model.")
    target_tokenizer: str | None = _option("The target's, if it has another.")
    source_template: str | None = _option("The markers around a source, as '<bos> {} <eos>'.")
    start_token: str | None = _option("The marker that starts a target.")
    end_token: str | None = _option("The marker that ends a target.")
    norm: Literal["post", "pre"] | None = _option("pre if it was made with norm_first=True.")
    scale_embeddings: bool | None = _option("Whether embeddings are multiplied by sqrt(width).")
    positions: Literal["interleaved", "halves"] | None = _option(
        "How sines and cosines are laid out, if the file has no table of them."
    )
    weight_names: Texts | None = _option("A weight's role where its name is unclear: ROLE=NAME.")


class ExportOptions(
    ScriptOptions,
    TextOptions,
    SwinV2Options,
    ViTOptions,
    PictureOptions,
    LayerOptions,
    SourceOptions,
):
    @classmethod
    def gather(cls, source: str | Path | None, config: Path | None = None, **flags: Any) -> Self:
        """The flags, over a config file or else the `regard.toml` that lies with the weights."""
        if not config and source is not None and (path := Path(source)).exists():
            beside = (path if path.is_dir() else path.parent) / OPTIONS_FILE
            config = beside if beside.is_file() else None
        paths = {name: str(flags[name]) for name in _PATHS if flags.get(name)}
        try:
            return cls.model_validate((_read_config(config) if config else {}) | flags | paths)
        except ValidationError as error:
            raise ExportError(f"The export option {describe_invalid(error)}.") from error

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def paths(self) -> list[Path]:
        return [Path(each) for name in _PATHS if (each := getattr(self, name))]

    def allow_only(self, model: str, *groups: type[BaseModel]) -> None:
        """An option that would have no effect is a mistake."""
        allowed = set(SourceOptions.model_fields).union(*(each.model_fields for each in groups))
        if unused := [name for name in self.given() if name not in allowed]:
            raise ExportError(f"{flags_for(unused)} cannot apply to {model}; leave that out.")


def flags_for(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def require(source: str, **values: object) -> None:
    """Name at once all that is missing."""
    if missing := [name for name, value in values.items() if value is None]:
        raise ExportError(
            f"{source} does not say all that an export needs; give `regard export` "
            f"{flags_for(missing)}, or put them in {OPTIONS_FILE} beside it."
        )


def _read_config(path: Path) -> dict[str, Any]:
    try:
        keys = tomllib.loads(decode_text(path.read_bytes(), path))
    except tomllib.TOMLDecodeError as error:
        raise ExportError(f"{path} is not valid TOML: {error}.") from error
    keys = {name.replace("-", "_"): value for name, value in keys.items()}
    beside = {name: path.parent / str(keys[name]) for name in _PATHS if name in keys}
    return keys | {name: str(file) for name, file in beside.items() if file.exists()}
