"""Reads labelled pictures and parallel text, as people keep them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from regard.errors import InputError
from regard.evaluation.classes import Classes, classes_of
from regard.evaluation.label_tables import read_labels
from regard.runtime.vision.folders import find_pictures
from regard.text_files import read_lines
from regard.text_pairs import read_pairs

TABLE_NAMES = ("labels.tsv", "labels.csv")


def labelled_pictures(paths: Sequence[Path], labels: Sequence[str]) -> list[tuple[Path, int]]:
    """Each path is a folder with a folder per class, or a table of file names and classes."""
    classes, found = classes_of(labels), list[tuple[Path, int]]()
    for path in paths:
        table = next((each for name in TABLE_NAMES if (each := path / name).is_file()), path)
        found += _from_folders(path, classes) if table.is_dir() else read_labels(table, classes)
    classes.finish()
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


def _from_folders(root: Path, classes: Classes) -> Iterator[tuple[Path, int]]:
    for file in find_pictures(root):
        folder, *rest = file.relative_to(root).parts
        if not os.path.isfile(file):  # noqa: PTH113
            raise InputError(f"{file} cannot be read; it is a closed folder or a broken link.")
        if not rest:
            raise InputError(f"{file} lies in no class's folder; move it, or name a labels file.")
        yield file, classes.find(folder, str(root / folder))
