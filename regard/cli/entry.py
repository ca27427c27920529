"""Gathers the commands, and turns a mistake into one line."""

import io
import logging
import sys

import click
from pydantic import ValidationError

from regard.cli.attention import attention
from regard.cli.commands import export, serve, translate
from regard.cli.evaluate import evaluate
from regard.cli.pictures import classify, embed
from regard.errors import RegardError, describe_invalid

EXAMPLES = """\b
Start with one of these. The default models download on first use.
  regard serve
  regard classify cat.jpg
  regard translate letter.txt --target de
  regard export ./my-fine-tune -o bundles/mine
"""


@click.group(
    commands=[serve, export, classify, embed, translate, attention, evaluate],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=EXAMPLES,
)
@click.version_option(package_name="regard")
def regard() -> None:
    """Export ViT, Swin and Transformer checkpoints to ONNX, and serve them fast."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("regard")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        regard(prog_name="regard", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        sys.exit(error.format_message())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "regard"
        cause = " ".join(error.format_message().split()).removesuffix(".")
        sys.exit(f"Error: {cause} (see `{command} --help`).")
    except click.ClickException as error:
        sys.exit(f"Error: {error.format_message()}")
    except ValidationError as error:
        sys.exit(f"Error: {describe_invalid(error)}")
    except (RegardError, OSError) as error:
        sys.exit(f"Error: {error}")
    except click.Abort:
        sys.exit(130)
