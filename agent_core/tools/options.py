"""The options of a tool as keyword arguments, so that a type checker can check `**options`.

`Function` has the defaults and says what each option means. A test keeps the two lists the same.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

PAUSES = ("requires_confirmation", "requires_user_input", "external_execution")
"""The options with which a tool pauses its run."""


class _Options(TypedDict, total=False):
    description: str | None
    parameters: dict[str, Any] | None
    strict: bool | None
    instructions: str | None
    add_instructions: bool
    show_result: bool
    stop_after_tool_call: bool
    pre_hook: Callable[..., Any] | None
    post_hook: Callable[..., Any] | None
    tool_hooks: list[Callable[..., Any]] | None
    cache_results: bool
    cache_dir: str | Path | None
    cache_ttl: float
    requires_confirmation: bool | Callable[..., Any]
    requires_user_input: bool
    user_input_fields: list[str] | None
    external_execution: bool
    expires_after: float | timedelta | None
    queue: str | None
    retries: int
    delay_between_retries: float
    exponential_backoff: bool
    at_most_once: bool
    rate_limit: str | None
    max_concurrency: int | None


class OptionsButName(_Options, total=False):
    timeout: float | None


class OptionsButTimeout(_Options, total=False):
    name: str | None


class ToolOptions(OptionsButName, total=False):
    name: str | None
