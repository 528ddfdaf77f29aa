"""Everything that an operator can set, each as a `BARLENS_…` environment variable."""

from ipaddress import ip_address
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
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
    max_body_values: PositiveInt = 12_000_000
    max_matrix_values: PositiveInt = 500_000_000
    max_reply_numbers: PositiveInt = 10_000_000
    max_job_seconds: float = Field(4 * 3600, gt=0, allow_inf_nan=False)
    max_queued_jobs: PositiveInt = 100
    max_pending_requests: PositiveInt = 1000
    max_connections: PositiveInt = 2000
    stall_seconds: PositiveFloat = 20.0
    cache_bytes: PositiveInt = 512 << 20
    bulk_processes: PositiveInt = 2
    spare_bulk_processes: NonNegativeInt = 1

    worker_timeout_seconds: PositiveFloat = 15.0
    short_job_seconds: float = Field(30, gt=0, allow_inf_nan=False)
    search_processes: PositiveInt = 4
    training_priority: Literal["low", "normal"] = "low"
    kept_jobs: PositiveInt = 1000
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def parsing_bytes(self) -> int:
        """The memory that parsing a body may take, unless the body is an upload."""
        return max(450_000_000, 6 * self.max_body_bytes, 37 * self.max_body_values)

    @property
    def bulk_bytes(self) -> int:
        """The memory that any one request may take in a bulk process."""
        return max(3 * self.max_upload_bytes + 250_000_000, 2 * self.parsing_bytes)

    @property
    def spool_bytes(self) -> int:
        """The disk space for the bodies and replies under way in one API process."""
        return 4 * max(self.max_upload_bytes, self.max_body_bytes, 64 << 20)

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, origins: object) -> object:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins
