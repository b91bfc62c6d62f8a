"""Settings, from the environment, then `.env`, then the file that a running `dev` keeps."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import (
    AnyUrl,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from agent_core.values.limits import Limits
from agent_core.values.options import Name
from agent_core.values.shape import explain
from agent_workers.errors import SetupError
from agent_workers.redis_url import parse_redis_url
from agent_workers.times import read_age

PREFIX = "AGENT_WORKERS_"
DEV_FILE = Path(".agent-workers/dev.env")

CommaSeparated = Annotated[list[str], NoDecode]
SecretsByTenant = Annotated[dict[str, SecretStr | list[SecretStr]], NoDecode]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=(DEV_FILE, ".env"),
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        hide_input_in_errors=True,
    )

    database_url: SecretStr | None = None
    """`postgresql://`, `postgres://` or any SQLAlchemy spelling; `sqlite:///`."""
    redis_url: SecretStr | None = None
    """`redis://`, `rediss://` or `sentinel://`: the broker, events and limits."""
    agents: CommaSeparated = []
    """The modules or `.py` files that hold the agents."""
    version: Name | None = None
    """A label for the code that a worker runs, such as a commit. A run records that of its latest worker."""
    retention: timedelta | None = None
    """An age such as `30d`. Workers delete the runs that ended longer ago. If unset, nothing is deleted."""
    lease_seconds: float = Field(15, ge=1)
    """How long a worker may be silent before it counts as lost."""
    drain_seconds: NonNegativeFloat = 25
    """How long a stopping worker lets its steps finish."""
    max_abandoned_threads: NonNegativeInt = 100
    """A worker drains and exits once more threads than this are stuck in calls that it has abandoned."""
    local_handoff: bool = False
    """Lets a worker run a step's only successor itself, if it is on the same queue. Every step is still committed."""
    events_ttl_seconds: PositiveInt = 3600
    """How long a finished run's stream stays in Redis."""
    log_format: Literal["text", "json"] = "text"
    """The format of the lines that workers and the gateway log."""
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    """The level of our loggers and your tools'. If unset, Celery's level applies, which is `warning`."""
    health_file: Path | None = None
    """A file that a worker touches every second while it is taking work."""
    api_keys: SecretsByTenant = {}
    """Maps each tenant to its API key, or to a list of keys."""
    metrics_key: SecretStr | None = None
    """If set, the only key that reads the gateway's /metrics."""
    max_pending_runs: PositiveInt = 100_000
    """The most pending runs that a tenant may have. Past that, the gateway answers 429."""
    max_pending_runs_per_user: PositiveInt = 10
    """The most pending runs that a user may have. Past that, the gateway answers their tokens with 429."""
    cors_origins: CommaSeparated = []
    """The origins of the pages that may call the gateway's API, such as `https://app.example.com`."""
    mcp_wait_seconds: float = Field(50, ge=0, le=3600)
    """How long a call to /mcp waits for its run, before it gives the run's id instead of the answer."""
    webhook_hosts: CommaSeparated = []
    """The hosts that a webhook may name."""
    webhook_secrets: SecretsByTenant = {}
    """Maps each tenant to the secret that signs its webhooks, or during a rotation to a list of secrets."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            name, _, problem = explain(error).partition(":")
            raise SetupError(f"The setting {PREFIX}{name.split('.')[0].upper()} is wrong:{problem}") from None
        except UnicodeDecodeError:
            raise SetupError("The file .env isn't UTF-8. Save it again as UTF-8.") from None

    @field_validator("agents", "webhook_hosts", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value

    @field_validator("api_keys", "webhook_secrets", mode="before")
    @classmethod
    def _read_json(cls, value: Any) -> Any:
        """The error doesn't quote the text, which holds secrets."""
        try:
            return json.loads(value) if isinstance(value, str) else value
        except json.JSONDecodeError as error:
            raise ValueError(
                f'it must be JSON such as {{"my-tenant": "..."}}, and stops being so at character {error.pos + 1}. '
                "In a shell, put single quotes around it."
            ) from None

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_origins(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith("[") else cls._split(value)

    @field_validator("cors_origins")
    @classmethod
    def _read_origins(cls, value: list[str]) -> list[str]:
        return [_origin(text.strip()) for text in value]

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("version", mode="before")
    @classmethod
    def _without_spaces(cls, value: Any) -> Any:
        return value.strip() or None if isinstance(value, str) else value

    @field_validator("retention", mode="plain")
    @classmethod
    def _read_retention(cls, value: Any) -> timedelta | None:
        """A bare number is refused: if 30 were meant as days and read as seconds, the history would be gone."""
        age = value if isinstance(value, timedelta | None) else read_age(str(value))
        if age is not None and age <= timedelta(0):
            raise ValueError("it must be more than zero. To keep all runs, leave it unset.")
        return age

    @property
    def database(self) -> str:
        return _required("DATABASE_URL", self.database_url)

    @property
    def redis(self) -> str:
        url = _required("REDIS_URL", self.redis_url)
        parse_redis_url(url, f"{PREFIX}REDIS_URL")
        return url


class InstallSettings(TypedDict, total=False):
    """The settings that `install` takes as keywords, for type checkers. None leaves a setting to the environment.

    A checker can't derive keywords from a pydantic model, so a new setting must be added here too. A test checks that.
    """

    database_url: str | SecretStr | None
    version: str | None
    retention: str | timedelta | None
    lease_seconds: float | None
    drain_seconds: float | None
    max_abandoned_threads: int | None
    local_handoff: bool | None
    events_ttl_seconds: int | None
    log_format: Literal["text", "json", "TEXT", "JSON"] | None
    log_level: Literal["debug", "info", "warning", "error", "DEBUG", "INFO", "WARNING", "ERROR"] | None
    health_file: str | Path | None
    api_keys: Mapping[str, str | SecretStr | Iterable[str | SecretStr]] | None
    metrics_key: str | SecretStr | None
    max_pending_runs: int | None
    max_pending_runs_per_user: int | None
    cors_origins: str | Iterable[str] | None
    mcp_wait_seconds: float | None
    webhook_hosts: str | Iterable[str] | None
    webhook_secrets: Mapping[str, str | SecretStr | Iterable[str | SecretStr]] | None
    max_message_bytes: int | None
    max_tool_result_bytes: int | None
    max_media_bytes: int | None
    max_json_depth: int | None
    max_team_depth: int | None
    max_model_calls: int | None


class EmbeddedSettings(InstallSettings, total=False):
    """The settings that `embedded` takes. `install` has no `redis_url`, since it uses the app's broker."""

    redis_url: str | SecretStr | None


def _origin(text: str) -> str:
    """The origin as browsers send it: in lower case and Punycode, without a default port or a closing slash."""
    if "*" in text:
        raise ValueError("it takes no *, with which pages that aren't yours could call. Name each origin.")
    if re.fullmatch(r"[A-Za-z][\w+.-]*://[^/\\?#@\s]+/?", text):
        with suppress(ValidationError):
            return str(AnyUrl(text)).removesuffix("/").lower()
    raise ValueError(f"{text!r} isn't an origin. Give a scheme and a host, and no path, as in http://localhost:3000.")


def _required(name: str, url: SecretStr | None) -> str:
    if url is None:
        raise SetupError(
            f"{PREFIX}{name} isn't set. Set {PREFIX}DATABASE_URL and {PREFIX}REDIS_URL in the environment or in .env, "
            "or run `agent-workers dev --agents MODULE` in this folder."
        )
    return url.get_secret_value().strip()
