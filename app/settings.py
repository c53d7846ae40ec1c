"""Every setting, read from `CIMF_*` environment variables."""

import os
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, IPvAnyNetwork, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.cron import get_next_run_time
from app.database_url import parse_database_url

_ORIGIN = re.compile(r"[a-z][a-z\d+.-]*://([a-z\d._-]+|\[[a-f\d:]+\])(:\d+)?")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


def _split_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _get_default_cache_dir() -> Path:
    return Path(tempfile.gettempdir(), f"cimf-{os.getuid()}")


def _get_default_drain_seconds() -> float:
    """Kubernetes sends SIGTERM before it stops routing requests to a pod."""
    return 5 if "KUBERNETES_SERVICE_HOST" in os.environ else 0


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CIMF_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: str = Field(default="sqlite:///cimf.db", repr=False)
    cache_dir: Path = Field(default_factory=_get_default_cache_dir)

    admin_key: SecretStr | None = None
    write_key: SecretStr | None = None
    read_key: SecretStr | None = None

    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)] = ()
    trusted_proxies: Annotated[
        tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split_commas)
    ] = ()
    guest_tokens: bool = False
    token_ttl_seconds: int = Field(default=3600, gt=0, le=7 * 86400)
    guest_tokens_per_minute: int = Field(default=60, gt=0)  # for each client address
    token_writes_per_minute: int = Field(default=600, gt=0)  # records, for each user

    max_body_bytes: int = Field(default=64 * 2**20, gt=0)
    max_upload_bytes: int = Field(default=2 * 2**30, gt=0)
    max_unpacked_bytes: int = Field(default=8 * 2**30, gt=0)
    max_pending_requests: int = Field(default=512, gt=0)
    # Above the idle timeout of load balancers, which would otherwise reuse a closed connection.
    keep_alive_seconds: int = Field(default=620, gt=0, le=86400)
    drain_seconds: float = Field(default_factory=_get_default_drain_seconds, ge=0, le=3600)

    event_retention_days: int | None = Field(default=None, gt=0, le=36600)
    user_retention_days: int | None = Field(default=None, gt=0, le=36600)
    # Off, because a role is inferred from a name: `skip` may be feedback that the operator needs.
    expire_impression_events: bool = False

    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    access_log: bool = True

    train_in_server: bool = True  # off: runs wait for `cimf worker` or `cimf train`
    train_interval_seconds: float = Field(default=3600, ge=0, le=10 * 366 * 86400)  # 0: no schedule
    train_cron: str | None = None  # in UTC; replaces the interval
    train_early: bool = True
    train_quiet_seconds: float = Field(default=5, ge=0, le=86400)
    train_lease_seconds: float = Field(default=30, ge=1, le=86400)
    train_niceness: int = Field(default=10, ge=0, le=19)
    train_threads: int | None = Field(default=None, gt=0)
    train_seed: int = Field(default=0, ge=0)
    models_kept: int = Field(default=3, ge=2)
    dask_address: str | None = None

    @field_validator("database_url")
    @classmethod
    def _validate_database_url(cls, text: str) -> str:
        parse_database_url(text)
        return text

    @field_validator("cors_origins")
    @classmethod
    def _normalize_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        """Return the origins as browsers send them."""
        origins = tuple(_DEFAULT_PORT.sub(r"\1\2", text.lower().rstrip("/")) for text in origins)
        for origin in origins:
            if origin != "*" and not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{origin!r} is not * or an origin such as https://shop.example")
        return origins

    @field_validator("log_level", mode="before")
    @classmethod
    def _normalize_log_level(cls, level: str) -> str:
        return level.upper()

    @field_validator("train_cron")
    @classmethod
    def _validate_cron(cls, expression: str | None) -> str | None:
        if expression is not None:
            get_next_run_time(expression, datetime.now(UTC))
        return expression
