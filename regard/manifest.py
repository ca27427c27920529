"""What a bundle says about itself."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 5
# The names, shapes and meaning of the graphs' inputs and outputs. A manifest can be migrated and a
# graph cannot, so the engines must go on running every interface that was released.
# Interface 2 adds a translator's `confidence` graph, and the `embedding` output of `classify`.
GRAPH_INTERFACE = 2
# Raise it with any change to what an export writes: cached bundles are keyed on it.
EXPORTER_VERSION = 11

MANIFEST_FILE = "manifest.json"
GOLDEN_FILE = "golden.npz"
WEIGHTS_FILE = "weights.bin"
TOKENIZER_FILE = "tokenizer.json"
TARGET_TOKENIZER_FILE = "target_tokenizer.json"
SPELLINGS_FILE = "spellings.json"

WHITE = 255, 255, 255

Precision = Literal["fp32", "fp16", "int8"]
Resample = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
Scores = Literal["softmax", "sigmoid", "none"]
"""What turns a classifier's logits into its scores; `none` is for regression."""
Task = Literal["classification", "translation"]
Capability = Literal["classify", "embed", "translate", "attention"]
"""A job that a model can do."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Resizing(Record):
    """What a picture is resized to before its centre is cropped."""

    width: int
    height: int
    keep_shape: bool
    """Whether the picture covers this size with its own shape, or is squashed to it."""
    round_margins: bool
    """An odd margin is halved by rounding in torchvision, and by flooring in transformers."""

    def describe(self) -> str:
        return f"{'cover ' if self.keep_shape else ''}{self.width}x{self.height}"


class Preprocessing(Record):
    """Bring to `width` by `height`, then `(pixel / 255 - mean) / std` inside the graph."""

    width: int
    height: int
    resample: Resample
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    before_crop: Resizing | None = None
    background: tuple[int, int, int] = WHITE
    """What shows through a transparent picture."""
    grey: bool = False
    """Whether the model has one channel. The graph still takes RGB, with three equal channels."""
    bgr: bool = False
    """Whether the model reads blue first. The graph still takes RGB, and reorders it."""

    def describe(self) -> str:
        size = f"{self.width}x{self.height}"
        first = self.before_crop.describe() if self.before_crop else size
        crop = f"crop the centre {size}, " if self.before_crop else ""
        grey = "turn grey, " if self.grey else ""
        return (
            f"{grey}resize to {first} ({self.resample}), {crop}"
            f"mean {self.mean}, std {self.std}, background #{bytes(self.background).hex()}"
        )


class AttentionLayer(Record):
    heads: int
    merged: int
    """How many patches lie along a side of one of its tokens."""
    mean_pooled: bool = False
    """Whether the model's head reads just the mean of the last layer's patches."""


class Classification(Record):
    task: Literal["classification"] = "classification"
    labels: list[str]
    """A backbone with no head has none, and only embeds."""
    scores: Scores
    preprocessing: Preprocessing
    patch_size: int = 0
    attention_layers: list[AttentionLayer] = []
    """A model that was exported through torch.onnx has none, and no patch size."""
    embedding_size: int = 0
    """The length of an embedding, or 0 where the graphs give none."""

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        parts: dict[Capability, object] = {
            "classify": self.labels,
            "embed": self.embedding_size,
            "attention": self.attention_layers,
        }
        return tuple(capability for capability, part in parts.items() if part)

    def describe(self) -> str:
        if not self.labels:
            return f"{self.preprocessing.describe()}; embeddings of {self.embedding_size} numbers"
        scores = "regression" if self.scores == "none" else self.scores
        return f"{self.preprocessing.describe()}; {scores} over {len(self.labels)} labels"


class Direction(Record):
    """Each of `sources` translates into each of `targets`, with this prefix before the text."""

    sources: list[str]
    targets: list[str]
    prefix: str = ""

    def describe(self) -> str:
        sources, targets = (
            ", ".join(codes) if len(codes) <= 8 else f"{len(codes)} languages"
            for codes in (self.sources, self.targets)
        )
        return f"{sources} to {targets}"


class Generation(Record):
    """The checkpoint's own search settings, with the meaning that transformers gives them."""

    start_token: int
    end_token: int
    beam_size: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    first_token: int | None = None
    banned_tokens: list[int] = []
    renormalize: bool = False
    min_length: int = 0
    """Counts the start token."""
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0


class Translation(Record):
    task: Literal["translation"] = "translation"
    directions: list[Direction]
    language_names: dict[str, str]
    language_tokens: dict[str, int] = {}
    """For a multilingual model: the token that starts a sentence in each language."""
    generation: Generation
    max_source_tokens: int
    max_target_tokens: int
    vocabulary_size: int
    encoder_layers: int
    encoder_heads: int
    decoder_layers: int
    heads: int
    head_size: int

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        return "translate", "attention"

    def describe(self) -> str:
        described = (
            f"{each.describe()} after {each.prefix!r}" if each.prefix else each.describe()
            for each in self.directions
        )
        return f"{'; '.join(described)}; beam size {self.generation.beam_size}"


class Check(Record):
    """How far one precision's answers lay from the oracle's at export."""

    distance: float | None
    """The logits' relative error, or with no head the embeddings'; None if they were not finite."""
    limit: float
    max_probability_error: float | None
    """The largest error of a final score; for a regression's value above 1, as a share of it."""
    top_agreement: float | None
    passed: bool
    embedding_distance: float | None = None
    """The embeddings' relative error, for a model that has logits too."""
    embedding_limit: float | None = None
    float_products: int = 0
    """How many matrix products int8 left in floating point to come within the limit."""
    float_share: float = 0
    """Their share of the multiply-adds that would otherwise be int8."""
    float_cache: bool = False
    """Whether int8 left a translator's key-value cache in floating point."""

    def describe(self) -> str:
        if self.distance is None:
            return "the outputs are not finite"
        parts = [f"distance {self.distance:.2g} (limit {self.limit:g})"]
        if self.top_agreement is not None:
            parts.append(f"scores within {self.max_probability_error:.2g}")
            parts.append(f"top choice the same for {self.top_agreement:.0%}")
        if self.embedding_distance is not None:
            parts.append(
                f"embeddings' distance {self.embedding_distance:.2g} "
                f"(limit {self.embedding_limit:g})"
            )
        kept = []
        if self.float_cache:
            kept.append("the key-value cache")
        if self.float_products:
            kept.append(f"{self.float_share:.1%} of the multiply-adds")
        if kept:
            parts.append(f"with {' and '.join(kept)} in floating point")
        return ", ".join(parts)


class Contents(Record):
    """What a manifest of any format version has."""

    format_version: int
    checksums: dict[str, str]


class Manifest(Contents):
    format_version: int = FORMAT_VERSION
    graph_interface: int
    source: str
    revision: str | None
    architecture: str
    config: dict[str, Any]
    spec: Annotated[Classification | Translation, Field(discriminator="task")]
    checked_against: str
    checks: dict[Precision, Check]

    @property
    def precisions(self) -> list[Precision]:
        return [precision for precision, check in self.checks.items() if check.passed]
