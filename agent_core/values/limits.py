"""The sizes past which input is refused."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel, PositiveInt, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from agent_core.errors import LimitExceeded
from agent_core.values.shape import explain

_CONTAINERS = (dict, list, tuple, set, frozenset, BaseModel)
_BYTES_FOR_AN_ITEM = 20
_ITEMS_ALWAYS_ALLOWED = 1000
_DEEPEST = 180
"""The most nesting that any setting allows. Pydantic parses 200 levels, and a run's state adds a few around a value."""


class Limits(BaseModel):
    """The size limits. Each is a setting, which an agent's `limits` parameter may override."""

    max_message_bytes: PositiveInt = 1_000_000
    max_tool_result_bytes: PositiveInt = 1_000_000
    max_media_bytes: PositiveInt = 20_000_000
    max_json_depth: PositiveInt = 64
    max_team_depth: PositiveInt = 8
    max_model_calls: PositiveInt = 1_000

    def overridden_by(self, own: Mapping[str, int] | None) -> Self:
        return self.model_copy(update=own) if own else self

    @property
    def request_bytes(self) -> int:
        """The largest request: a run's media in base64, its message, context, metadata, filters and JSON keys."""
        return self.max_media_bytes * 4 // 3 + 4 * self.max_message_bytes + 65_536

    def check(self, limit: str, what: str, amount: int) -> None:
        """Raises `LimitExceeded` if `amount` is over the limit.

        `what` names the amount, as in "The message's size in bytes".
        """
        if amount > (allowed := getattr(self, limit)):
            raise LimitExceeded(f"{what} is {amount:,}, over the limit {limit.upper()} ({allowed:,}).")

    def check_depth(self, what: str, value: object) -> None:
        """Raises `LimitExceeded` if the value is nested too deeply.

        It walks level by level without recursion, and visits a shared container once in each level, so a cycle is
        simply reported as too deep.
        """
        depth, level = 0, [value]
        while depth <= min(self.max_json_depth, _DEEPEST) and (
            containers := {id(v): v for v in level if isinstance(v, _CONTAINERS)}
        ):
            depth += 1
            level = [item for container in containers.values() for item in _items_of(container)]
        self.check("max_json_depth", f"The nesting of {what}", depth)
        if depth > _DEEPEST:
            raise LimitExceeded(f"The nesting of {what} is over {_DEEPEST}, the most that MAX_JSON_DEPTH can allow.")

    def check_value(self, what: str, value: object) -> None:
        """Checks a value that comes with a message, such as its context or an id. Each may be as large as a message."""
        if value is not None:
            self.check_depth(what, value)
            self.check("max_message_bytes", f"The size in bytes of {what}", size_of(value))

    def check_count(self, what: str, count: int) -> None:
        """Limits the number of items, since even empty ones cost time and space."""
        if count > (allowed := max(_ITEMS_ALWAYS_ALLOWED, self.max_message_bytes // _BYTES_FOR_AN_ITEM)):
            raise LimitExceeded(f"There are {count:,} {what}, over the {allowed:,} that MAX_MESSAGE_BYTES allows.")

    def check_total(self, what: str, size: int) -> None:
        if size > self.request_bytes:
            limits = "MAX_MEDIA_BYTES and MAX_MESSAGE_BYTES"
            raise LimitExceeded(f"{what} is over the {self.request_bytes:,} bytes that {limits} allow.")


DEFAULT_LIMITS = Limits()

_VARIABLES = {name: f"AGENT_WORKERS_{name.upper()}" for name in Limits.model_fields}


def from_environment() -> Limits:
    """The limits for a local run, from the same environment variables that workers read."""
    given = tuple((name, text) for name, variable in _VARIABLES.items() if (text := os.environ.get(variable)))
    return _parse(given) if given else DEFAULT_LIMITS


@lru_cache(maxsize=1)
def _parse(given: tuple[tuple[str, str], ...]) -> Limits:
    try:
        return Limits.model_validate(dict(given))
    except ValidationError as error:
        name, _, problem = explain(error).partition(":")
        raise ValueError(f"The setting {_VARIABLES[name]} is wrong:{problem}") from None


def check_overrides(own: Mapping[str, int]) -> None:
    for name, value in own.items():
        if name not in _VARIABLES:
            raise ValueError(f"Agent's limits has no {name!r} (it has: {', '.join(_VARIABLES)}).")
        if value < 1:
            raise ValueError(f"Agent's limit {name} must be at least 1, not {value}.")


def size_of(value: object) -> int:
    """The size in bytes of text as UTF-8, or of any other value as JSON. Check the value's depth first."""
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="surrogatepass"))
    try:
        return len(to_json(value, bytes_mode="base64", serialize_unknown=True))
    except PydanticSerializationError:  # it holds a lone surrogate, which is replaced before it is stored
        return size_of(repr(value))


def too_deep(what: str) -> LimitExceeded:
    """The error for a value that overflowed the stack before its depth could be checked."""
    return LimitExceeded(f"The nesting of {what} is far over the limit MAX_JSON_DEPTH.")


def _items_of(container: Any) -> Iterable[Any]:
    if isinstance(container, BaseModel):
        return [value for _, value in container]
    return container.values() if isinstance(container, dict) else container
