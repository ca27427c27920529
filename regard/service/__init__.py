"""The HTTP service: a server of its own, or an application to mount in another."""

from regard.service.mounting import create_app
from regard.service.server.starting import run_server

__all__ = ["create_app", "run_server"]
