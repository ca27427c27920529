"""`regard eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from regard import catalog
from regard.cli.flags import EXISTING, flags_from, given
from regard.cli.terminal import with_progress
from regard.manifest import Classification
from regard.runtime.devices.device import find_device
from regard.settings import ModelSettings


@click.command("eval")
@click.argument("model")
@click.argument("paths", metavar="DATA...", nargs=-1, required=True, type=EXISTING)
@click.option("--target", help="The references' language. [default: their file's suffix]")
@click.option("--source", default="auto", show_default=True, help="The sources' language.")
@click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@flags_from(ModelSettings)
def evaluate(
    model: str,
    paths: list[Path],
    target: str | None,
    source: str,
    beam_size: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure accuracy or BLEU, and speed, at each precision.

    For a classifier, DATA is a folder with a folder per class, or a file with a picture's name
    and its class on each line. For a translator it is a file of sources and one of references,
    or one table of the two.
    """
    from regard.evaluation.scoring import Pictures, Texts, score_each_precision

    settings = ModelSettings(**given(options))
    device, entry = find_device(settings.device, settings.threads), catalog.resolve_one(model)
    spec = entry.bundle.manifest.spec
    data = (
        Pictures(paths, spec)
        if isinstance(spec, Classification)
        else Texts(paths, spec, source, target, beam_size=beam_size)
    )
    scores = list(score_each_precision(entry, data, settings, device, with_progress))
    if as_json:
        click.echo(json.dumps(list(map(asdict, scores)), indent=1))
        return
    click.echo(f"{entry.name} on {len(data)} inputs, on {device.kind} ({device.name})")
    click.echo(f"precision  {data.metric:>8}  same as fp32  inputs/s")
    for each in scores:
        value = f"{each.value:.2f}" + "%" * isinstance(data, Pictures)
        same = "" if each.same_as_fp32 is None else f"{each.same_as_fp32:.1f}%"
        click.echo(f"{each.precision:9}  {value:>8}  {same:>12}  {each.inputs_per_s:8.1f}")
