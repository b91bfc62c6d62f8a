"""The base of every value that is stored or sent as JSON."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python

T = TypeVar("T")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_IMMUTABLE = (str, int, float, bytes)


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """A JSON-safe dict, without the fields that are None."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls.model_validate(data)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """A faster deep copy. It skips the fields that are None or immutable, which most are."""
        copied, memo = self.__copy__(), {} if memo is None else memo
        memo[id(self)] = copied
        for name, value in vars(self).items():
            if value is not None and not isinstance(value, _IMMUTABLE):
                vars(copied)[name] = deepcopy(value, memo)
        return copied


def explain(error: ValidationError) -> str:
    """One line that names each field at fault, without echoing its value."""
    problems = error.errors(include_url=False, include_input=False)
    return "; ".join(": ".join(filter(None, [".".join(map(str, p["loc"])), p["msg"]])) for p in problems)


@contextmanager
def explaining(start: str = "") -> Iterator[None]:
    """Turns a `ValidationError` into a `ValueError` of one line, which begins with `start`."""
    try:
        yield
    except ValidationError as error:
        raise ValueError(start + explain(error)) from None


def clean(value: T) -> T:
    """Replaces NUL and lone surrogates, which PostgreSQL and UTF-8 refuse, in text at any depth. Lengths are kept."""
    cleaned: Any = value
    if isinstance(value, str):
        cleaned = _UNSTORABLE.sub("\ufffd", value)
    elif isinstance(value, list):
        cleaned = [clean(item) for item in value]
    elif isinstance(value, dict):
        cleaned = {clean(key): clean(item) for key, item in value.items()}
    return cleaned  # type: ignore[no-any-return]


def require_json(name: str, values: dict[str, Any]) -> None:
    """Raises TypeError for a value that isn't JSON, naming its key. Pydantic would silently convert a set or a date."""
    for key, value in values.items():
        if not is_json({key: value}):
            raise TypeError(f"{name}[{key!r}] can't be stored: it must be JSON, and is {type(value).__name__}.")


def as_json(what: str, value: object) -> Any:
    """The value as it is after a trip through JSON: a tuple is a list, a date is text and a Pydantic object a dict."""
    try:
        return clean(json.loads(json.dumps(value, allow_nan=False, default=to_jsonable_python)))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be JSON: {error}") from None
    except RecursionError:
        raise TypeError(f"{what} is nested too deeply to be JSON.") from None


def is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def is_plain_json(value: Any) -> bool:
    """Whether JSON gives the value back as it is. It changes a tuple, a number key and an instance of a subclass."""
    kind = type(value)
    if kind is str:
        return "\0" not in value if value.isascii() else not _UNSTORABLE.search(value)
    if kind is dict:
        return all(type(key) is str and is_plain_json(key) and is_plain_json(item) for key, item in value.items())
    if kind is list:
        return all(map(is_plain_json, value))
    return value is None or kind is int or kind is bool or (kind is float and math.isfinite(value))
