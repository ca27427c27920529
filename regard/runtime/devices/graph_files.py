"""A model's graphs and weights, held so that it no longer needs the folder that they came from."""

import hashlib
import mmap
import os
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from regard.bundle import Bundle, damaged
from regard.errors import OverwrittenError
from regard.manifest import WEIGHTS_FILE, Precision


class MappedWeights:
    """An open file of weights. It outlives its name, and costs memory only where it is read.

    Writing into the file would show through, so users call `verify` around their reads.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._verified_as, self.checksum = self._stamp(), self._digest()
        self._overwritten = False
        size = self._verified_as[0]
        self.buffer = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""

    @property
    def touched(self) -> bool:
        """Whether the file may have changed. Only then does `verify` take time."""
        return self._overwritten or self._stamp() != self._verified_as

    def verify(self) -> None:
        """Renaming or deleting a file moves its times as well, so only its checksum can tell."""
        with self._lock:
            if not self._overwritten and (stamp := self._stamp()) != self._verified_as:
                self._overwritten = self._digest() != self.checksum
                self._verified_as = stamp
        if self._overwritten:
            raise OverwrittenError(
                f"The model's {WEIGHTS_FILE} was overwritten in place; load the model again."
            )

    def release_pages(self) -> None:
        """ONNX Runtime repacks most weights as it opens a graph, and never reads them again."""
        if isinstance(self.buffer, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self.buffer.madvise(mmap.MADV_DONTNEED)

    def _stamp(self) -> tuple[int, int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _digest(self) -> str:
        self._file.seek(0)
        return hashlib.file_digest(self._file, "sha256").hexdigest()


class CopiedWeights:
    """Weights in the process's own memory, which no later change to their file can reach."""

    touched = False

    def __init__(self, path: Path) -> None:
        self.buffer = path.read_bytes()
        self.checksum = hashlib.sha256(self.buffer).hexdigest()

    def verify(self) -> None:
        """They cannot change."""

    def release_pages(self) -> None:
        """There is no file from which to read them again."""


@dataclass(frozen=True)
class GraphFiles:
    """The graphs of one precision, by name, and the weights that they share."""

    precision: Precision
    graphs: dict[str, bytes]
    weights: MappedWeights | CopiedWeights

    @classmethod
    def of(cls, bundle: Bundle, precision: Precision, copy_weights: bool = False) -> Self:
        """Read a bundle's files, and check each against the manifest."""
        checksums, name = bundle.manifest.checksums, f"{precision}/{WEIGHTS_FILE}"
        listed = [each for each in checksums if Path(each).match(f"{precision}/*.onnx")]
        graphs = {Path(each).stem: bundle.read(each) for each in listed}
        path = bundle.folder / name
        kind = CopiedWeights if copy_weights else MappedWeights
        if not path.is_file() or (weights := kind(path)).checksum != checksums.get(name):
            raise damaged(path)
        return cls(precision, graphs, weights)

    @classmethod
    def unchecked(cls, folder: Path, precision: Precision) -> Self:
        """Read the files of an export, which has no manifest yet."""
        graphs = {path.stem: path.read_bytes() for path in folder.glob(f"{precision}/*.onnx")}
        return cls(precision, graphs, MappedWeights(folder / precision / WEIGHTS_FILE))
