"""The commands. Each parses, calls and prints."""

import contextlib
import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, get_args, get_origin

import click
import rich.console
import rich.progress
from pydantic import ValidationError

from regard import api, catalog
from regard.errors import InputError, RegardError, describe_invalid
from regard.manifest import Precision
from regard.runtime.translation.sentences import decode_text
from regard.runtime.vision.classifier import Classifier, Prediction
from regard.runtime.vision.pictures import find_pictures
from regard.runtime.work_queue import Progress
from regard.settings import ModelSettings, ServerSettings

Command = TypeVar("Command", bound=Callable[..., None])

FILES_AT_ONCE = 64


def settings_options(settings: type[ModelSettings]) -> Callable[[Command], Command]:
    """A flag for each described field. The settings class itself reads and checks the values."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(settings.model_fields.items()):
            if field.description:
                choices = get_origin(field.annotation) is Literal and get_args(field.annotation)
                default = "" if field.default is None else f"default: {field.default}; "
                command = click.option(
                    f"--{name.replace('_', '-')}",
                    metavar="|".join(choices) if choices else "VALUE",
                    help=f"{field.description} [{default}REGARD_{name.upper()}]",
                )(command)
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Leave out the flags that were not passed, so that the environment can supply them."""
    return {name: value for name, value in options.items() if value not in (None, ())}


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="regard")
def regard() -> None:
    """Export ViT, Swin and T5 checkpoints to ONNX, and serve them fast."""


@regard.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@settings_options(ServerSettings)
def serve(**options: Any) -> None:
    """Serve models over HTTP: by default vit, swin and t5.

    A MODEL is a bundle, a folder of bundles, a checkpoint folder, a Hugging Face model id or a
    default's name, with an optional NAME= in front. Checkpoints are exported on first use.
    """
    from regard.service import run_server

    run_server(ServerSettings(**given(options)))


@regard.command()
@click.argument("source")
@click.option("-o", "--output", required=True, type=Path, help="The bundle's folder.")
@click.option(
    "--samples",
    type=click.Path(exists=True, path_type=Path),
    help="Check on these: a folder of pictures, or a file with a sentence a line.",
)
@click.option(
    "--precision",
    "precisions",
    multiple=True,
    default=get_args(Precision),
    type=click.Choice(get_args(Precision)),
    help="Write this precision beside fp32; may be repeated. [default: all]",
)
@click.option("--force", is_flag=True, help="Replace an existing bundle.")
def export(source: str, output: Path, **options: Any) -> None:
    """Export SOURCE, a Hugging Face model id or a checkpoint folder, to a checked bundle."""
    catalog.require_export_extra(source)
    from regard.export import export_bundle

    click.echo(export_bundle(source, output, **options).manifest.describe())
    click.echo(f"Wrote {output}")


@regard.command()
@click.argument(
    "paths", metavar="FILE|FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--model", default="vit", show_default=True, help="As for `regard serve`.")
@click.option("--top-k", default=5, show_default=True, type=click.IntRange(min=1))
@click.option("--json", "as_json", is_flag=True, help="Print what /classify/batch answers.")
@settings_options(ModelSettings)
def classify(paths: list[Path], model: str, top_k: int, as_json: bool, **options: Any) -> None:
    """Classify pictures. A bad file is reported, and the others are still answered."""
    files = [file for path in paths for file in find_pictures(path)]
    results: list[dict[str, Any]] = []
    with api.load_classifier(model, **given(options)) as classifier, progress_bar(model) as report:
        for file, answer in _classify_files(classifier, files, top_k):
            if isinstance(answer, Exception):
                results.append({"name": str(file), "error": str(answer)})
                click.echo(f"{_printable(file)}: {answer}", err=True)
            else:
                results.append({"name": str(file), "predictions": list(map(asdict, answer))})
                if not as_json:
                    lines = (f"  {each.score:6.1%}  {each.label}" for each in answer)
                    print(_printable(file), *lines, sep="\n")
            report(len(results), len(files))
    if as_json:
        click.echo(json.dumps(results, indent=1))
    if any("error" in result for result in results):
        sys.exit(1)


def _classify_files(
    classifier: Classifier, files: Sequence[Path], top_k: int
) -> Iterator[tuple[Path, list[Prediction] | Exception]]:
    for start in range(0, len(files), FILES_AT_ONCE):
        batch = files[start : start + FILES_AT_ONCE]
        answers = classifier.classify_batch(list(map(_read, batch)), top_k)
        yield from zip(batch, answers, strict=True)


def _read(file: Path) -> bytes | InputError:
    try:
        return file.read_bytes()
    except OSError as error:
        return InputError(f"The file cannot be read: {error.strerror}.")


def _printable(file: Path) -> str:
    """A name with control characters is shown escaped, so that a terminal obeys none of them."""
    return str(file) if str(file).isprintable() else repr(str(file))


@regard.command()
@click.argument("file", default="-", type=click.File("rb"))
@click.option("--target", required=True, help="The language to translate into, such as de.")
@click.option("--source", default="auto", show_default=True, help="The text's language.")
@click.option("--model", default="t5", show_default=True, help="As for `regard serve`.")
@click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]")
@settings_options(ModelSettings)
def translate(
    file: BinaryIO, target: str, source: str, model: str, beam_size: int | None, **options: Any
) -> None:
    """Translate a UTF-8 text FILE, or standard input, and keep its layout."""
    text = decode_text(file.read())
    with api.load_translator(model, **given(options)) as translator, progress_bar(model) as report:
        result = translator.translate(text, target, source, beam_size=beam_size, progress=report)
    click.echo(result.encode(), nl=False)


def main() -> None:
    logger = logging.getLogger("regard")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        regard(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        sys.exit(error.format_message())
    except click.ClickException as error:
        sys.exit(f"Error: {error.format_message()}")
    except ValidationError as error:
        sys.exit(f"Error: {describe_invalid(error)}")
    except (RegardError, OSError) as error:
        sys.exit(f"Error: {error}")
    except click.Abort:
        sys.exit(130)
