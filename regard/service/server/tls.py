"""Turns the `--ssl-*` settings into uvicorn's options."""

import ssl
from typing import Any

import uvicorn

from regard.errors import InputError, first_line
from regard.settings import ServerSettings


def tls_options(settings: ServerSettings) -> dict[str, Any]:
    password, client_certificates = settings.ssl_keyfile_password, settings.ssl_cert_reqs
    if client_certificates is None:  # naming an authority and then checking nobody would mislead
        client_certificates = ssl.CERT_REQUIRED if settings.ssl_ca_certs else ssl.CERT_NONE
    return {
        "ssl_certfile": settings.ssl_certfile,
        "ssl_keyfile": settings.ssl_keyfile,
        "ssl_keyfile_password": password.get_secret_value() if password else None,
        "ssl_ca_certs": settings.ssl_ca_certs,
        "ssl_cert_reqs": client_certificates,
        "ssl_ciphers": settings.ssl_ciphers,
    }


def check_tls(settings: ServerSettings) -> None:
    """Load the certificate now, so that a mistake is not found after an export or in a worker."""
    if not settings.ssl_certfile:
        return
    config = uvicorn.Config(lambda: None, log_config=None, ws="none", **tls_options(settings))
    try:
        config.load()
    except OSError as error:
        raise InputError(
            f"TLS cannot start with {settings.ssl_certfile} ({first_line(error)}); check that the "
            "files are PEM, and that the key, its password and the ciphers fit."
        ) from error
