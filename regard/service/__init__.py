"""The HTTP service."""

from regard.service.process.starting import run_server

__all__ = ["run_server"]
