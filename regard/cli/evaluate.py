"""`regard eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from regard import catalog
from regard.cli.flags import EXISTING, flags_from, given
from regard.cli.terminal import printable, with_progress
from regard.manifest import Classification
from regard.runtime.devices.device import find_device
from regard.settings import ModelSettings


@click.command("eval")
@click.argument("model")
@click.argument("paths", metavar="DATA...", nargs=-1, required=True, type=EXISTING)
@click.option(
    "--pictures", type=EXISTING, help="Where a table's pictures are. [default: beside it]"
)
@click.option("--target", help="The references' language. [default: their file's suffix]")
@click.option("--source", default="auto", show_default=True, help="The sources' language.")
@click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]")
@click.option(
    "--show",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="The most classes, and wrong pictures, to list. JSON has all.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@flags_from(ModelSettings)
def evaluate(
    model: str,
    paths: list[Path],
    pictures: Path | None,
    target: str | None,
    source: str,
    beam_size: int | None,
    show: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure quality and speed on your own data, at each precision.

    For a classifier, DATA is a folder with a folder per class, or a file with a picture's name
    and its class, classes or values on each line. For a translator it is a file of sources and
    one of references, or one table of the two.
    """
    from regard.evaluation import report
    from regard.evaluation.pictures import pictures_for
    from regard.evaluation.scoring import Texts, score_each_precision

    settings = ModelSettings(**given(options))
    device, entry = find_device(settings.device, settings.threads), catalog.resolve_one(model)
    spec = entry.bundle.manifest.spec
    data = (
        pictures_for(spec, paths, pictures)
        if isinstance(spec, Classification)
        else Texts(paths, spec, source, target, beam_size=beam_size)
    )
    scores = list(score_each_precision(entry, data, settings, device, with_progress))
    if as_json:
        click.echo(json.dumps(list(map(asdict, scores)), indent=1))
        return
    title = f"{entry.name} on {len(data)} inputs, on {device.kind} ({device.name})"
    detailed = next((each for each in scores if each.precision == settings.precision), scores[0])
    blocks = []
    for table in (report.summary(title, scores), *report.details(detailed, show)):
        escaped = table._replace(rows=[list(map(printable, row)) for row in table.rows])
        blocks.append("\n".join(escaped.lines()))
    click.echo("\n\n".join(blocks))
