"""The HTTP service."""

from regard.service.server import run_server

__all__ = ["run_server"]
