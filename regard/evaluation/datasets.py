"""Reads labelled pictures and parallel text, as people keep them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from regard.bundle import checksum
from regard.errors import InputError
from regard.evaluation.classes import Classes, classes_of
from regard.evaluation.label_tables import read_labels
from regard.evaluation.multi_label_tables import read_label_sets
from regard.evaluation.picture_tables import read_picture_table
from regard.evaluation.value_tables import read_values, to_number
from regard.runtime.vision.folders import find_pictures
from regard.text_files import read_lines
from regard.text_pairs import read_pairs

TABLE_NAMES = ("labels.tsv", "labels.csv")


def labelled_pictures(
    paths: Sequence[Path], labels: Sequence[str], pictures: Path | None = None
) -> list[tuple[Path, int]]:
    """Reads folders with a folder per class, and tables of file names and classes.

    A table's names start from `pictures`, or else from its own folder.
    """
    classes, found = classes_of(labels), list[tuple[Path, int]]()
    for path in map(_table_or_folder, paths):
        if path.is_dir():
            found += [(file, classes.find(x.name, str(x))) for file, x in _by_folder(path)]
        else:
            found += read_labels(read_picture_table(path, pictures), classes)
    classes.finish()
    return found


def multi_label_pictures(
    paths: Sequence[Path], labels: Sequence[str], pictures: Path | None = None
) -> list[tuple[Path, list[bool]]]:
    """Reads whether each picture has each class. One that is listed again gains more classes."""
    found: dict[Path, set[int]] = defaultdict(set)
    for path in map(_table_or_folder, paths):
        if path.is_dir():
            entries = _copies_by_folder(path, labels)
        else:
            entries = read_label_sets(read_picture_table(path, pictures), labels)
        for file, indices in entries:
            found[file] |= indices
    return [(file, [n in found[file] for n in range(len(labels))]) for file in found]


def valued_pictures(
    paths: Sequence[Path], outputs: Sequence[str], pictures: Path | None = None
) -> list[tuple[Path, list[float]]]:
    """Reads a regression's values from tables, or a single one from the names of folders."""
    found: list[tuple[Path, list[float]]] = []
    for path in map(_table_or_folder, paths):
        if not path.is_dir():
            found += read_values(read_picture_table(path, pictures), outputs)
        elif len(outputs) == 1:
            found += [(file, [to_number(x.name, str(x))]) for file, x in _by_folder(path)]
        else:
            raise InputError(f"The model has {len(outputs)} outputs; name a table of their values.")
    return found


def parallel_text(paths: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Sources and references: two files with a line each, or one with two columns."""
    if len(paths) == 2:
        sources, references = map(read_lines, paths)
        if len(sources) != len(references):
            raise InputError(
                f"{paths[0]} has {len(sources)} lines and {paths[1]} has {len(references)}; "
                "they must match line by line."
            )
        pairs = list(zip(sources, references, strict=True))
    elif len(paths) == 1:
        pairs = read_pairs(paths[0])
    else:
        raise InputError("Name a file of sources and one of references, or one file with both.")
    if not (pairs := [pair for pair in pairs if any(pair)]):
        raise InputError(f"{paths[0]} holds no text.")
    return [source for source, _ in pairs], [reference for _, reference in pairs]


def _table_or_folder(path: Path) -> Path:
    return next((each for name in TABLE_NAMES if (each := path / name).is_file()), path)


def _by_folder(root: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each picture with the folder, just inside `root`, that names its class."""
    for file in find_pictures(root):
        folder, *rest = file.relative_to(root).parts
        if not os.path.isfile(file):  # noqa: PTH113
            raise InputError(f"{file} cannot be read; it is a closed folder or a broken link.")
        if not rest:
            raise InputError(f"{file} lies in no class's folder; move it, or name a labels file.")
        yield file, root / folder


def _copies_by_folder(root: Path, labels: Sequence[str]) -> Iterator[tuple[Path, set[int]]]:
    """Yields the same file for all copies of a picture, which lie in its classes' folders."""
    classes, originals = Classes(labels), dict[tuple[str, str], Path]()
    for file, folder in _by_folder(root):
        original = originals.setdefault((file.name, checksum(file)), file)
        yield original, {classes.find(folder.name, str(folder))}
