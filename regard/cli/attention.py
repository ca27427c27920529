"""`regard attention`."""

from pathlib import Path
from typing import Any, BinaryIO, get_args

import click
from pydantic_core import to_json

from regard import api
from regard.cli.flags import MODEL_HELP, flags_from, given, read_document, text_flags, text_options
from regard.export_options import flags_for
from regard.runtime.translation.alignment import Kind
from regard.runtime.vision.maps import Method
from regard.settings import ModelSettings
from regard.wire_formats import attention_answer


@click.command()
@click.argument("file", default="-", type=click.File("rb"))
@click.option("-o", "--output", type=Path, help="Write to this .json, or the overlay to this .png.")
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@click.option("--model", help=f"{MODEL_HELP} [default: vit, or t5 with --target]")
@click.option("--layer", type=int, help="From 0. [default: a picture's last, a text's mean]")
@click.option("--head", type=int, help="From 0. [default: the mean of all]")
@click.option("--method", type=click.Choice(get_args(Method)), help="For a picture.")
@click.option("--label", help="For --method class: a name or an index. [default: the predicted]")
@click.option("--target", help="FILE is a text, to translate into this language.")
@click.option("--kind", type=click.Choice(get_args(Kind)), help="For a text. [default: cross]")
@text_flags
@flags_from(ModelSettings)
def attention(
    file: BinaryIO,
    output: Path | None,
    force: bool,
    model: str | None,
    target: str | None,
    **options: Any,
) -> None:
    """Show what a model looked at.

    FILE is a picture or, with --target, a text; by default standard input. It writes the JSON
    that /attention/image or /attention/text answers, or with `-o map.png` the map as a picture.
    """
    for_both, for_picture, for_text = (
        given({name: options.pop(name) for name in names})
        for names in (("layer", "head"), ("method", "label"), ("kind",))
    )
    for_text |= text_options(options)
    as_png = bool(output and output.suffix.lower() == ".png")
    if target and (for_picture or as_png):
        raise click.UsageError(f"{flags_for(for_picture) or 'A PNG'} is for a picture, not a text.")
    if for_text and not target:
        raise click.UsageError(f"{flags_for(for_text)} is for a text; add --target.")
    if output:
        _check_output(output, Path(file.name), force)

    if target:
        text, for_text["format"] = read_document(file, for_text.get("format"))
        with api.load_translator(model or "t5", **given(options)) as translator:
            result = translator.attention(text, target, **for_both, **for_text)
        written = to_json(attention_answer(result)) + b"\n"
    else:
        data = file.read()
        with api.load_classifier(model or "vit", **given(options)) as classifier:
            found = classifier.attention(data, **for_both, **for_picture)
            written = classifier.overlay(data, found) if as_png else to_json(found) + b"\n"
    if output:
        with output.open("xb" if not force and not _is_stream(output) else "wb") as destination:
            destination.write(written)
    else:
        click.echo(written, nl=False)


def _check_output(output: Path, source: Path, force: bool) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        raise click.UsageError(f"{output} is the input; choose another name.")
    if output.suffix.lower() not in ("", ".json", ".png"):
        raise click.UsageError(f"{output} would hold JSON or a PNG; end it in .json or .png.")
    if output.exists() and not (force or _is_stream(output)):
        raise click.UsageError(f"{output} exists; pass --force to replace it.")


def _is_stream(output: Path) -> bool:
    """Such as /dev/stdout, which holds nothing that could be lost."""
    return output.is_char_device() or output.is_fifo()
