"""The benchmark data. docs/performance.md says what the folder holds."""

from pathlib import Path

import sacrebleu

NEWS = {"de": "newstest2014", "fr": "newstest2014", "ro": "newstest2016"}


def add_data_option(parser):
    parser.add_argument("--data", type=Path, required=True, help="the folder of photos and texts")


def full_size_photos(data):
    return [path.read_bytes() for path in sorted((data / "photos").glob("*.JPEG"))]


def labelled_photos(data):
    """ImageNet validation photos, and each one's class index."""
    folder = data / "imagenet-val"
    rows = [line.split("\t") for line in (folder / "labels.tsv").read_text().splitlines()]
    return [(folder / name).read_bytes() for name, _ in rows], [int(index) for _, index in rows]


def news(data, target="de"):
    """A news test set's English lines, and their references."""
    files = (data / "wmt" / f"{NEWS[target]}.en-{target}.{each}" for each in ("en", target))
    return [file.read_text(encoding="utf-8").removesuffix("\n").split("\n") for file in files]


def bleu(translations, references):
    return sacrebleu.corpus_bleu(translations, [references]).score


def share_equal(first, second):
    return 100 * sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
