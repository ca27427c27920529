"""The commands. Each parses, calls and prints."""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click
from pydantic import ValidationError

from regard import api, catalog
from regard.cli.flags import flags_from, given
from regard.cli.terminal import printable, progress_bar, with_progress
from regard.errors import RegardError, describe_invalid
from regard.export_options import OPTIONS_FILE, ExportOptions
from regard.manifest import Classification, Precision
from regard.runtime.device import find_device
from regard.runtime.text.document import Format
from regard.runtime.vision.pictures import find_pictures
from regard.settings import ModelSettings, ServerSettings
from regard.text_files import decode_text, read_pairs

EXISTING = click.Path(exists=True, path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="regard")
def regard() -> None:
    """Export ViT, Swin and Transformer checkpoints to ONNX, and serve them fast."""


@regard.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags_from(ServerSettings)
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
    """Export SOURCE, a Hugging Face model id, a checkpoint folder or a file of weights.

    The options from --base on say what a bare file cannot, and override what a config says.
    """
    catalog.require_export_extra(source)
    from regard.export import export_bundle

    click.echo(export_bundle(source, output, **given(options)).manifest.describe())
    click.echo(f"Wrote {output}")


@regard.command()
@click.argument(
    "paths", metavar="FILE|FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--model", default="vit", show_default=True, help="As for `regard serve`.")
@click.option("--top-k", default=5, show_default=True, type=click.IntRange(min=1))
@click.option("--json", "as_json", is_flag=True, help="Print what /classify/batch answers.")
@flags_from(ModelSettings)
def classify(paths: list[Path], model: str, top_k: int, as_json: bool, **options: Any) -> None:
    """Classify pictures. A bad file is reported, and the others are still answered."""
    files = [file for path in paths for file in find_pictures(path)]
    results: list[dict[str, Any]] = []
    with api.load_classifier(model, **given(options)) as classifier:
        for file, answer in with_progress(
            classifier.classify_files(files, top_k), len(files), model
        ):
            if isinstance(answer, Exception):
                results.append({"name": str(file), "error": str(answer)})
                click.echo(f"{printable(file)}: {answer}", err=True)
            else:
                results.append({"name": str(file), "predictions": list(map(asdict, answer))})
                if not as_json:
                    lines = (f"  {each.score:6.1%}  {printable(each.label)}" for each in answer)
                    print(printable(file), *lines, sep="\n")
    if as_json:
        click.echo(json.dumps(results, indent=1))
    if any("error" in result for result in results):
        sys.exit(1)


@regard.command()
@click.argument("file", default="-", type=click.File("rb"))
@click.option("--target", required=True, help="The language to translate into, such as de.")
@click.option("--source", default="auto", show_default=True, help="The text's language.")
@click.option("--model", default="t5", show_default=True, help="As for `regard serve`.")
@click.option(
    "--format", type=click.Choice(get_args(Format)), help="[default: html for .html, else text]"
)
@click.option("--glossary", type=EXISTING, help="A term, a tab and its translation on each line.")
@click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]")
@flags_from(ModelSettings)
def translate(
    file: BinaryIO,
    target: str,
    source: str,
    model: str,
    format: Format | None,
    glossary: Path | None,
    beam_size: int | None,
    **options: Any,
) -> None:
    """Translate a UTF-8 text FILE, or standard input, and keep its layout."""
    text, pieces = decode_text(file.read()), []
    is_page = str(file.name).lower().endswith((".html", ".htm", ".xhtml"))
    choices = {
        "format": format or ("html" if is_page else "text"),
        "glossary": dict(read_pairs(glossary)) if glossary else None,
        "beam_size": beam_size,
    }
    with (
        api.load_translator(model, **given(options)) as translator,
        progress_bar(model, len(text)) as report,
    ):
        for sentence in translator.stream(text, target, source, **choices):
            pieces.append(sentence.text)
            report(sentence.consumed)
            for warning in sentence.warnings:
                print(f"Warning: {warning}", file=sys.stderr)
    click.echo("".join(pieces).encode(), nl=False)


@regard.command("eval")
@click.argument("model")
@click.argument("paths", metavar="DATA...", nargs=-1, required=True, type=EXISTING)
@click.option("--target", help="The references' language. [default: their file's suffix]")
@click.option("--source", default="auto", show_default=True, help="The sources' language.")
@click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@flags_from(ModelSettings)
def eval_(
    model: str,
    paths: list[Path],
    target: str | None,
    source: str,
    beam_size: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure MODEL's accuracy or BLEU, and its speed, at each precision.

    For a classifier, DATA is a folder with a folder per class, or a file with a picture's name
    and its class on each line. For a translator it is a file of sources and one of references,
    or one file with a tab between the two.
    """
    from regard.evaluation.scoring import Pictures, Texts, evaluate

    settings = ModelSettings(**given(options))
    device, entry = find_device(settings.device, settings.threads), catalog.resolve_one(model)
    spec = entry.bundle.manifest.spec
    data = (
        Pictures(paths, spec)
        if isinstance(spec, Classification)
        else Texts(paths, spec, source, target, beam_size=beam_size)
    )
    scores = list(evaluate(entry, data, settings, device, with_progress))
    if as_json:
        click.echo(json.dumps(list(map(asdict, scores)), indent=1))
        return
    click.echo(f"{entry.name} on {len(data)} inputs, on {device.kind} ({device.name})")
    click.echo(f"precision  {data.metric:>8}  same as fp32  inputs/s")
    for each in scores:
        value = f"{each.value:.2f}" + "%" * isinstance(data, Pictures)
        same = "" if each.same_as_fp32 is None else f"{each.same_as_fp32:.1f}%"
        click.echo(f"{each.precision:9}  {value:>8}  {same:>12}  {each.inputs_per_s:8.1f}")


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
