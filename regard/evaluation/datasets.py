"""Reads labelled pictures and parallel text, as people keep them."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from regard.errors import InputError
from regard.runtime.vision.pictures import find_pictures, is_picture_name
from regard.text_files import decode_text, read_lines, read_pairs

DELIMITERS = "\t;,| "
TABLE_NAMES = ("labels.tsv", "labels.csv")


class _Classes:
    """Finds a class by its label, then by a looser spelling or one of its names, then by index."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._ways: list[dict[str, set[int]]] = [defaultdict(set) for _ in range(4)]
        exact, loose, named, numbered = self._ways
        for index, label in enumerate(labels):
            exact[label].add(index)
            loose[_loosely(label)].add(index)
            for name in label.split(","):
                named[_loosely(name)].add(index)
            numbered[str(index)].add(index)
        self._example = labels[0]

    def find(self, name: str, place: str) -> int:
        number = re.sub(r"^0+(?=\d)|\.0+$", "", name)
        for way, key in zip(
            self._ways, (name, _loosely(name), _loosely(name), number), strict=True
        ):
            if len(found := way.get(key, set())) == 1:
                return min(found)
            if found:
                raise InputError(f"{place}: {name!r} fits classes {sorted(found)}; give the index.")
        raise InputError(
            f"{place}: the model has no class {name!r}; give an index from 0, or a label such as "
            f"{self._example!r}."
        )


def labelled_pictures(paths: Sequence[Path], labels: Sequence[str]) -> list[tuple[Path, int]]:
    """Each path is a folder with a folder per class, or a table of file names and classes."""
    classes, found = _Classes(labels), list[tuple[Path, int]]()
    for path in paths:
        table = next((each for name in TABLE_NAMES if (each := path / name).is_file()), path)
        found += _from_folders(path, classes) if table.is_dir() else _from_table(table, classes)
    return found


def parallel_text(paths: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Sources and references: two files with a line each, or one with a tab between them."""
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


def _from_folders(root: Path, classes: _Classes) -> Iterator[tuple[Path, int]]:
    for file in find_pictures(root):
        folder, *rest = file.relative_to(root).parts
        if not rest:
            raise InputError(f"{file} lies in no class's folder; move it, or name a labels file.")
        yield file, classes.find(folder, str(root / folder))


def _from_table(path: Path, classes: _Classes) -> Iterator[tuple[Path, int]]:
    """Whatever stands above the first picture's name is a header."""
    text = decode_text(path.read_bytes(), path)
    lines = io.StringIO(text, newline=None).readlines()
    starts = (
        (n, mark) for n, line in enumerate(lines) for mark in DELIMITERS if _entry(line, mark)
    )
    if (start := next(starts, None)) is None:
        raise InputError(f"{path} has no line with a picture's file name and its class.")
    for number, line in enumerate(lines, 1):
        if number <= start[0] and not is_picture_name(line.strip(f'{DELIMITERS}\n"')):
            continue
        place = f"{path}, line {number}"
        if entry := _entry(line, start[1]):
            name, label = entry
            if not (file := path.parent / name.replace("\\", "/")).is_file():
                raise InputError(f"{place}: {file} does not exist.")
            yield file, classes.find(label, place)
        elif line.strip(f'{DELIMITERS}\n"') and not line.startswith("#"):
            raise InputError(f"{place}: a line must hold a picture's file name and its class.")


def _entry(line: str, delimiter: str) -> tuple[str, str] | None:
    """A file's name and its class, in either order. A class may hold the delimiter."""
    [row] = csv.reader([line.strip("\n")[:4096]], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(cells) < 2:
        return None
    if is_picture_name(cells[0]):
        return cells[0], (", " if delimiter == "," else delimiter).join(cells[1:])
    return (cells[1], cells[0]) if len(cells) == 2 and is_picture_name(cells[1]) else None


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
