"""serve, export and translate. Each parses, calls and prints."""

import sys
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click

from regard import api
from regard.cli.flags import (
    EXISTING,
    MODEL_HELP,
    flags_from,
    given,
    read_document,
    text_flags,
    text_options,
)
from regard.cli.terminal import progress_bar
from regard.export_cache import require_export_extra
from regard.export_options import OPTIONS_FILE, ExportOptions
from regard.manifest import Precision
from regard.settings import ModelSettings, ServerSettings


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags_from(ServerSettings)
def serve(**options: Any) -> None:
    """Serve models over HTTP: by default vit, swin and t5.

    A MODEL is a bundle, a folder of bundles, a checkpoint folder, a Hugging Face model id or a
    default's name, with an optional NAME= in front. Checkpoints are exported on first use.
    """
    from regard.service import run_server

    run_server(ServerSettings(**given(options)))


@click.command()
@click.argument("source")
@click.option("-o", "--output", required=True, type=Path, help="The bundle's folder.")
@click.option(
    "--samples",
    type=EXISTING,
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
@click.option(
    "--config",
    type=EXISTING,
    help=f"A TOML file of the options below. [default: {OPTIONS_FILE} beside the weights]",
)
@flags_from(ExportOptions)
def export(source: str, output: Path, **options: Any) -> None:
    """Turn a checkpoint into a checked bundle.

    SOURCE is a Hugging Face model id, a checkpoint folder or a file of weights. The options from
    --base on say what a bare file cannot, and override what a config says.
    """
    require_export_extra(source)
    from regard.export import export_bundle

    click.echo(export_bundle(source, output, **given(options)).describe())
    click.echo(f"Wrote {output}; `regard eval` measures it, and `regard serve` serves it.")


@click.command()
@click.argument("file", default="-", type=click.File("rb"))
@click.option("--target", required=True, help="The language to translate into, such as de.")
@click.option("--model", default="t5", show_default=True, help=MODEL_HELP)
@text_flags
@flags_from(ModelSettings)
def translate(file: BinaryIO, target: str, model: str, **options: Any) -> None:
    """Translate a text or a file, and keep its structure.

    It reads a UTF-8 FILE, or else standard input, and writes to standard output. The suffix tells
    HTML, Markdown, JSON, gettext, SRT and WebVTT from plain text.
    """
    choices, pieces = text_options(options), []
    text, choices["format"] = read_document(file, choices.get("format"))
    with (
        api.load_translator(model, **given(options)) as translator,
        progress_bar(model, len(text)) as report,
    ):
        for sentence in translator.stream(text, target, **choices):
            pieces.append(sentence.text)
            report(sentence.consumed)
            for warning in sentence.warnings:
                print(f"Warning: {warning}", file=sys.stderr)
    click.echo("".join(pieces).encode(), nl=False)
