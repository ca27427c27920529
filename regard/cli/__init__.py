"""The command line."""

from regard.cli.entry import main

__all__ = ["main"]
