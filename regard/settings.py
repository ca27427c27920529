"""Every option, declared once: each field is a flag and a REGARD_* environment variable."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, FilePath, SecretStr, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from regard.text_files import read_lines

DeviceChoice = Literal["auto", "cpu", "cuda"]
PrecisionChoice = Literal["auto", "fp32", "fp16", "int8"]
LogFormat = Literal["auto", "json", "text"]
Fallback = Literal["source", "draft"]


class ModelSettings(BaseSettings):
    """How a model runs, whichever interface calls it."""

    model_config = SettingsConfigDict(env_prefix="REGARD_", frozen=True)

    device: DeviceChoice = Field("auto", description="auto takes a GPU where there is one.")
    precision: PrecisionChoice = Field(
        "auto", description="auto is fp16 on a GPU and int8 on a CPU, where they pass their check."
    )
    threads: int | None = Field(
        None, ge=1, description="CPU threads; by default the cores that the process may use."
    )
    fallback: Fallback = Field(
        "source", description="What comes back, with a warning, if a translation stays unsound."
    )
    # Pillow refuses more than 178.
    max_megapixels: int = Field(
        64, ge=1, le=178, description="Largest picture, baseline JPEG aside."
    )
    max_jpeg_megapixels: int = Field(256, ge=1, description="Largest baseline JPEG.")


class ServerSettings(ModelSettings):
    models: Annotated[list[str], NoDecode] = []
    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one.")
    root_path: str = Field("", description="The path, such as /ml, under which a proxy serves it.")
    watch: bool = Field(False, description="Reload bundles when they change, as SIGHUP does.")
    workers: int | None = Field(
        None, ge=1, description="Processes that take requests; by default 1, or on a GPU several."
    )
    api_key_file: Path | None = Field(None, description="A file of keys, one on each line.")
    api_key: Annotated[list[SecretStr], NoDecode] = Field(
        [], description="A key that requests to a model may bear; may be repeated."
    )
    """With the keys of `api_key_file`."""
    max_body_bytes: int = Field(64 * 2**20, ge=1, description="Largest request body.")
    max_pictures: int = Field(256, ge=1, description="Most pictures in a request.")
    max_characters: int = Field(1_000_000, ge=1, description="Most characters in a request.")
    max_requests: int = Field(2048, ge=1, description="Requests that the server holds at once.")
    max_held_bytes: int = Field(192 * 2**20, ge=1, description="Bytes of all their bodies.")
    max_queue: int | None = Field(
        None, ge=1, description="Places in a model's queue; by default about 6 seconds' worth."
    )
    max_wait_s: float = Field(30, gt=0, description="Longest wait for a request's work to begin.")
    max_step_s: float = Field(60, gt=0, description="A longer step of a model fails /healthz.")
    client_timeout_s: float = Field(
        10, gt=0, description="How long a client may send or read too slowly."
    )
    keep_alive_s: int = Field(120, ge=1, description="How long an idle connection stays open.")
    drain_delay_s: int = Field(
        3, ge=0, description="After SIGTERM, how long it still takes requests, though not ready."
    )
    drain_timeout_s: int = Field(300, ge=0, description="How long accepted work then has to end.")
    cors_origins: Annotated[list[str], NoDecode] = Field(
        [], description="Origins whose pages may call the server, or *."
    )
    log_format: LogFormat = Field("auto", description="auto is text on a terminal, else JSON.")
    otlp_endpoint: str | None = Field(
        None, description="The URL of an OpenTelemetry collector (OTLP over HTTP) for traces."
    )
    ssl_certfile: FilePath | None = Field(None, description="Serve HTTPS with this certificate.")
    ssl_keyfile: FilePath | None = Field(None, description="Its private key, if in another file.")
    ssl_keyfile_password: SecretStr | None = Field(None, description="That key's password.")
    ssl_ca_certs: FilePath | None = Field(None, description="Who may sign clients' certificates.")
    ssl_cert_reqs: int | None = Field(
        None,
        ge=0,
        le=2,
        description="A client's certificate is 0: ignored, 1: optional, or 2: required, "
        "which is the default with --ssl-ca-certs.",
    )
    ssl_ciphers: str | None = Field(None, description="The ciphers, as OpenSSL lists them.")

    @model_validator(mode="after")
    def _tls_has_its_certificate(self) -> Self:
        given = [name for name, value in self if name.startswith("ssl_") and value is not None]
        if given and not self.ssl_certfile:
            raise ValueError(f"--{given[0].replace('_', '-')} needs --ssl-certfile")
        return self

    @field_validator("root_path")
    @classmethod
    def _with_one_leading_slash(cls, path: str) -> str:
        if not re.fullmatch(r"[\w./~-]*", path, re.ASCII):
            raise ValueError("it must be a plain path, such as /ml")
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("otlp_endpoint")
    @classmethod
    def _is_an_http_url(cls, url: str | None) -> str | None:
        if url and not re.match(r"https?://[^/]", url):
            raise ValueError("it must be a URL such as http://collector:4318")
        return url

    @field_validator("models", "cors_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, listed: object) -> object:
        if isinstance(listed, str):
            return [each.strip() for each in listed.split(",") if each.strip()]
        return listed

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        return [each.strip().rstrip("/").lower() for given in origins for each in given.split(",")]

    @field_validator("api_key", mode="before")
    @classmethod
    def _one_text_is_one_key(cls, keys: object) -> object:
        return [keys] if isinstance(keys, str) else keys

    @field_validator("api_key")
    @classmethod
    def _gather_keys(cls, given: list[SecretStr], info: ValidationInfo) -> list[SecretStr]:
        # A key from a secret often ends in a line break, which no header can carry.
        keys = [key.get_secret_value().strip() for key in given]
        if not all(keys):
            raise ValueError("the key is set but empty; give it a value or unset it")
        if (file := info.data.get("api_key_file")) is not None:
            if not file.name:
                raise ValueError("the key file is set but empty; name a file or unset it")
            if not (listed := [x for x in read_lines(file) if x and not x.startswith("#")]):
                raise ValueError(f"{file} holds no key; write one on each line")
            keys += listed
        return list(map(SecretStr, keys))
