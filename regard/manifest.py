"""What a bundle says about itself."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from regard.errors import BundleError, describe_invalid

FORMAT_VERSION = 4
# Raise it with any change to what an export writes: cached bundles are keyed on it.
EXPORTER_VERSION = 7

MANIFEST_FILE = "manifest.json"
GOLDEN_FILE = "golden.npz"
TOKENIZER_FILE = "tokenizer.json"
TARGET_TOKENIZER_FILE = "target_tokenizer.json"
SPELLINGS_FILE = "spellings.json"

WHITE = 255, 255, 255

Precision = Literal["fp32", "fp16", "int8"]
Resample = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
Task = Literal["classification", "translation"]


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
        return f"{'cover ' * self.keep_shape}{self.width}x{self.height}"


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

    def describe(self) -> str:
        size = f"{self.width}x{self.height}"
        first = self.before_crop.describe() if self.before_crop else size
        crop = f"crop the centre {size}, " if self.before_crop else ""
        return (
            f"resize to {first} ({self.resample}), {crop}"
            f"mean {self.mean}, std {self.std}, background #{bytes(self.background).hex()}"
        )


class AttentionLayer(Record):
    heads: int
    merged: int
    """How many patches lie along a side of one of its tokens."""


class Classification(Record):
    task: Literal["classification"] = "classification"
    labels: list[str]
    scores: Literal["softmax", "sigmoid"]
    preprocessing: Preprocessing
    patch_size: int
    attention_layers: list[AttentionLayer]

    def describe(self) -> str:
        return f"{self.preprocessing.describe()}; {self.scores} over {len(self.labels)} labels"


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

    def describe(self) -> str:
        described = (
            each.describe() + f" after {each.prefix!r}" * bool(each.prefix)
            for each in self.directions
        )
        return f"{'; '.join(described)}; beam size {self.generation.beam_size}"


class Check(Record):
    """How far one precision's answers lay from the oracle's at export."""

    distance: float | None
    """The logits' relative error; None where they were not finite."""
    limit: float
    max_probability_error: float | None
    top_agreement: float
    passed: bool

    def describe(self) -> str:
        if self.distance is None:
            return "the logits are not finite"
        return (
            f"distance {self.distance:.2g} (limit {self.limit:g}), "
            f"probabilities within {self.max_probability_error:.2g}, "
            f"top choice the same for {self.top_agreement:.0%}"
        )


class Contents(Record):
    """What a manifest of any format version has."""

    format_version: int
    checksums: dict[str, str]


class Manifest(Contents):
    format_version: int = FORMAT_VERSION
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

    @property
    def version(self) -> str:
        """A digest of all that decides the bundle's answers."""
        contents = self.model_dump_json(include={"spec", "checksums"})
        return hashlib.sha256(contents.encode()).hexdigest()[:12]

    def describe(self) -> str:
        lines = [
            f"{self.source}: {self.architecture}, version {self.version}",
            f"Preprocessing: {self.spec.describe()}",
            f"Checked against {self.checked_against}:",
        ]
        for precision, check in self.checks.items():
            verdict = "passed" if check.passed else "dropped"
            lines.append(f"  {precision} {verdict}: {check.describe()}")
        return "\n".join(lines)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_bundle(folder: Path) -> bool:
    """Whether the folder has regard's manifest; other programs use the same file name."""
    manifest = folder / MANIFEST_FILE
    return manifest.is_file() and b'"format_version"' in manifest.read_bytes()


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        text = (folder / MANIFEST_FILE).read_bytes()
        try:
            if (found := Contents.model_validate_json(text).format_version) != FORMAT_VERSION:
                raise BundleError(
                    f"{folder} has bundle format {found}, and this regard reads {FORMAT_VERSION}; "
                    + ("upgrade regard." if found > FORMAT_VERSION else "export it again.")
                )
            return cls(folder, Manifest.model_validate_json(text))
        except ValidationError as error:
            raise BundleError(
                f"{folder / MANIFEST_FILE} is damaged ({describe_invalid(error)}); export it again."
            ) from error

    def verify(self, precision: Precision) -> None:
        """Check the files that this precision uses against their checksums."""
        for name, expected in self.manifest.checksums.items():
            path = self.folder / name
            used = Path(name).parent.name in ("", precision)
            if used and not (path.is_file() and checksum(path) == expected):
                raise BundleError(f"{path} is missing or damaged; copy or export the bundle again.")
