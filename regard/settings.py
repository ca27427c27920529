"""Every option, declared once: each field is a flag and a REGARD_* environment variable."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

DeviceChoice = Literal["auto", "cpu", "cuda"]
PrecisionChoice = Literal["auto", "fp32", "fp16", "int8"]
LogFormat = Literal["auto", "json", "text"]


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
    # Pillow refuses more than 178.
    max_megapixels: int = Field(
        64, ge=1, le=178, description="Largest picture, baseline JPEG aside."
    )
    max_jpeg_megapixels: int = Field(256, ge=1, description="Largest baseline JPEG.")


class ServerSettings(ModelSettings):
    models: Annotated[list[str], NoDecode] = []
    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one.")
    workers: int | None = Field(
        None, ge=1, description="Processes that take requests; by default 1, or on a GPU several."
    )
    api_key: SecretStr | None = Field(None, description="Key that requests to a model must bear.")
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

    @field_validator("api_key")
    @classmethod
    def _refuse_empty_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # A key read from a file often ends in a line break, which no header can carry.
        if not (stripped := key.get_secret_value().strip()):
            raise ValueError("the key is set but empty; give it a value or unset it")
        return SecretStr(stripped)
