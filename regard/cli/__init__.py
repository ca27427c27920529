"""The command line."""

from regard.cli.commands import main

__all__ = ["main"]
