"""`regard classify` and `regard embed`, which read many files and survive a bad one."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
import numpy as np

from regard import api
from regard.cli.flags import MODEL_HELP, flags_from, given
from regard.cli.spreadsheets import to_csv
from regard.cli.terminal import printable, with_progress
from regard.errors import InputError
from regard.manifest import Scores
from regard.runtime.vision.folders import find_pictures
from regard.runtime.vision.predictions import Prediction
from regard.settings import ModelSettings

Answer = TypeVar("Answer")
Classified = list[tuple[Path, list[Prediction] | InputError]]

_paths = click.argument(
    "paths", metavar="FILE|FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
_model = click.option("--model", default="vit", show_default=True, help=MODEL_HELP)


@click.command()
@_paths
@_model
@click.option(
    "--top-k", default=5, show_default=True, type=click.IntRange(min=1), help="Classes to show."
)
@click.option(
    "--function-to-apply",
    type=click.Choice(get_args(Scores)),
    help="What turns logits into scores. [default: the checkpoint's]",
)
@click.option("--json", "as_json", is_flag=True, help="Print what /classify/batch answers.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a row a class, for a spreadsheet.")
@flags_from(ModelSettings)
def classify(
    paths: list[Path],
    model: str,
    top_k: int,
    function_to_apply: Scores | None,
    as_json: bool,
    as_csv: bool,
    **options: Any,
) -> None:
    """Classify pictures. A bad file is reported, and the others are still answered."""
    if as_json and as_csv:
        raise click.UsageError("--json and --csv exclude each other; leave one out.")
    files = [file for path in paths for file in find_pictures(path)]
    results: Classified = []
    with api.load_classifier(model, **given(options)) as classifier:
        shown = "9.6g" if (function_to_apply or classifier.spec.scores) == "none" else "6.1%"
        answers = classifier.classify_files(files, top_k, function_to_apply)
        for file, answer in _reported(answers, len(files), model):
            results.append((file, answer))
            if not (as_json or as_csv or isinstance(answer, InputError)):
                lines = (f"  {x.score:{shown}}  {printable(x.label)}" for x in answer)
                print(printable(file), *lines, sep="\n")
    if as_json:
        click.echo(json.dumps(list(_json_entries(results)), indent=1))
    if as_csv:
        click.echo(to_csv(_csv_rows(results)), nl=False)
    if any(isinstance(answer, InputError) for _, answer in results):
        sys.exit(1)


@click.command()
@_paths
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .npz file to write, with the arrays `names` and `embeddings`.",
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@_model
@flags_from(ModelSettings)
def embed(paths: list[Path], output: Path, force: bool, model: str, **options: Any) -> None:
    """Write pictures' embeddings. A bad file is reported, and the others are still written."""
    _check_output(output, force)
    files = [file for path in paths for file in find_pictures(path)]
    names, rows = [], []
    with api.load_classifier(model, **given(options)) as classifier:
        size = classifier.spec.embedding_size
        for file, answer in _reported(classifier.embed_files(files), len(files), model):
            if not isinstance(answer, InputError):
                names.append(str(file))
                rows.append(answer)
    embeddings = np.array(rows, np.float32).reshape(-1, size)
    with output.open("wb" if force else "xb") as archive:
        np.savez(archive, allow_pickle=False, names=np.array(names, str), embeddings=embeddings)
    click.echo(f"Wrote {printable(output)}, with {len(names)} of {len(files)} pictures.", err=True)
    if len(names) < len(files):
        sys.exit(1)


def _reported(
    answers: Iterable[tuple[Path, Answer]], total: int, model: str
) -> Iterator[tuple[Path, Answer]]:
    """Pass the answers on, while showing progress and each error."""
    for file, answer in with_progress(answers, total, model):
        if isinstance(answer, InputError):
            click.echo(f"{printable(file)}: {answer}", err=True)
        yield file, answer


def _json_entries(results: Classified) -> Iterator[dict[str, Any]]:
    for file, answer in results:
        if isinstance(answer, InputError):
            yield {"name": str(file), "error": str(answer)}
        else:
            yield {"name": str(file), "predictions": list(map(asdict, answer))}


def _csv_rows(results: Classified) -> Iterator[list[str | float]]:
    yield ["name", "rank", "label", "score", "index", "error"]
    for file, answer in results:
        if isinstance(answer, InputError):
            yield [str(file), "", "", "", "", str(answer)]
            continue
        for rank, each in enumerate(answer, 1):
            yield [str(file), rank, each.label, each.score, each.index, ""]


def _check_output(output: Path, force: bool) -> None:
    """Refuse before the work, and not after it."""
    if output.suffix.lower() != ".npz":
        raise click.UsageError(f"{output} would hold NumPy arrays; end it in .npz.")
    if not output.parent.is_dir():
        raise click.UsageError(f"The folder {output.parent} does not exist.")
    if output.exists() and not force:
        raise click.UsageError(f"{output} exists; pass --force to replace it.")
