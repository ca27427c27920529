"""The HTTP service."""

from regard.service.starting import run_server

__all__ = ["run_server"]
