"""A bundle's folder: opens its manifest, of any released format, and reads its files."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from regard.errors import BundleError, describe_invalid
from regard.manifest import FORMAT_VERSION, GRAPH_INTERFACE, MANIFEST_FILE, Contents, Manifest

Fields = dict[str, Any]

# For each released format, what turns its manifest into one of the next format.
MIGRATIONS: dict[int, Callable[[Fields], Fields]] = {
    4: lambda fields: fields | {"graph_interface": 1},
}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    version: str
    """A digest of all that decides the bundle's answers."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not has_manifest(folder):
            raise damaged(folder / MANIFEST_FILE)
        text = (folder / MANIFEST_FILE).read_bytes()
        try:
            found = Contents.model_validate_json(text).format_version
            _require_known(folder, "bundle format", found, min(MIGRATIONS), FORMAT_VERSION)
            fields = written = from_json(text)
            for older in range(found, FORMAT_VERSION):
                fields = MIGRATIONS[older](fields)
            manifest = Manifest.model_validate(fields)
        except ValidationError as error:
            raise BundleError(
                f"{folder / MANIFEST_FILE} is damaged ({describe_invalid(error)}); export it again."
            ) from error
        _require_known(folder, "graph interface", manifest.graph_interface, 1, GRAPH_INTERFACE)
        return cls(folder, manifest, _version(written))

    def read(self, name: str) -> bytes:
        """One of its files, if that still has the checksum that the manifest gives."""
        path = self.folder / name
        if path.is_file():
            contents = path.read_bytes()
            if hashlib.sha256(contents).hexdigest() == self.manifest.checksums.get(name):
                return contents
        raise damaged(path)

    def verify_shared_files(self) -> None:
        """Check the files that every precision uses."""
        for name in self.manifest.checksums:
            if "/" not in name:
                self.read(name)

    def describe(self) -> str:
        manifest = self.manifest
        lines = [
            f"{manifest.source}: {manifest.architecture}, version {self.version}",
            f"Preprocessing: {manifest.spec.describe()}",
            f"Checked against {manifest.checked_against}:",
        ]
        for precision, check in manifest.checks.items():
            verdict = "passed" if check.passed else "dropped"
            lines.append(f"  {precision} {verdict}: {check.describe()}")
        return "\n".join(lines)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_manifest(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file()


def is_bundle(folder: Path) -> bool:
    """Whether the folder has regard's manifest; other programs use the same file name."""
    return has_manifest(folder) and b'"format_version"' in (folder / MANIFEST_FILE).read_bytes()


def damaged(path: Path) -> BundleError:
    return BundleError(f"{path} is missing or damaged; copy or export the bundle again.")


def _version(written: Fields) -> str:
    """It is taken from the manifest as written, so no migration or new default can change it."""
    deciding = {name: written[name] for name in ("checksums", "spec")}
    return hashlib.sha256(to_json(deciding)).hexdigest()[:12]


def _require_known(folder: Path, what: str, found: int, oldest: int, newest: int) -> None:
    if found > newest:
        raise BundleError(
            f"{folder} has {what} {found}, and this regard reads {newest}; upgrade regard."
        )
    if found < oldest:
        raise BundleError(f"{folder} has {what} {found}, which no release wrote; export it again.")
