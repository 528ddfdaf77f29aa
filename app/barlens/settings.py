"""Everything that an operator can set, each as a `BARLENS_…` environment variable."""

from ipaddress import ip_address
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Backend = Literal["auto", "opencl", "numpy"]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _default_database_url() -> str:
    return f"sqlite:///{user_data_path('barlens', appauthor=False) / 'barlens.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BARLENS_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(default_factory=_default_database_url, repr=False)

    backend: Backend = "auto"
    device: str | None = None
    pool_slots: PositiveInt = 4

    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()

    max_upload_bytes: PositiveInt = 1 << 30
    max_body_bytes: PositiveInt = 64 << 20
    max_matrix_values: PositiveInt = 500_000_000
    max_reply_numbers: PositiveInt = 10_000_000
    max_queued_jobs: PositiveInt = 100
    max_pending_requests: PositiveInt = 256
    cache_bytes: PositiveInt = 512 << 20

    worker_timeout_seconds: PositiveFloat = 15.0
    training_priority: Literal["low", "normal"] = "low"
    kept_jobs: PositiveInt = 1000
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, origins: object) -> object:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins
