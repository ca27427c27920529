"""Gathers the commands, and turns a mistake into one line."""

import logging
import sys

import click
from pydantic import ValidationError

from regard.cli.attention import attention
from regard.cli.commands import classify, export, serve, translate
from regard.cli.evaluate import evaluate
from regard.errors import RegardError, describe_invalid


@click.group(
    commands=[serve, export, classify, translate, attention, evaluate],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="regard")
def regard() -> None:
    """Export ViT, Swin and Transformer checkpoints to ONNX, and serve them fast."""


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
