"""Keeps the user's data exactly as it was through JSON, which makes lists of tuples and text of number keys.

The data is stored as plain JSON, which any release and any language can read. Beside it goes `$exact`, a JSON text
that spells out the values which plain JSON has changed. Most data has none, and so has no `$exact`.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Self, get_args

from pydantic import ConfigDict, Field, PlainSerializer, computed_field, model_validator
from pydantic.json_schema import SkipJsonSchema

from agent_core.values.python_types import rebuilt, spelt, warn_once
from agent_core.values.shape import Shape, as_json, is_json, is_plain_json, require_json

EXACT = "$exact"


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    """Pydantic would fail on a lone surrogate."""
    return data if is_plain_json(data) or not is_json(data) else dict(as_json("The data", data))


_AS_PLAIN_JSON = PlainSerializer(_plain, when_used="json")
UserData = Annotated[dict[str, Any], _AS_PLAIN_JSON]


class Exact(Shape):
    """A stored value whose `UserData` fields come back exactly as they were."""

    model_config = ConfigDict(serialize_by_alias=True)

    read_exact: SkipJsonSchema[str | None] = Field(None, validation_alias=EXACT, exclude=True, repr=False)

    @computed_field(alias=EXACT, repr=False)  # type: ignore[prop-decorator]
    @property
    def exact(self) -> SkipJsonSchema[str | None]:
        found = [each for name in _user_data_fields(type(self)) for each in _inexact([name], getattr(self, name))]
        return json.dumps([[path, spelt(value, [])] for path, value in found]) if found else None

    @model_validator(mode="after")
    def _restore(self) -> Self:
        if self.read_exact is not None:
            for (*above, last), value in json.loads(self.read_exact, object_hook=rebuilt):
                holder = vars(self)
                for key in above:
                    holder = holder[key]
                holder[last] = value
            self.read_exact = None
        return self


def require_storable(name: str, data: dict[str, Any]) -> None:
    """Raises TypeError for a value that can't be stored, and warns of one that will lose its class, by its key."""
    require_json(name, data)
    for key, value in data.items():
        if any("\ud800" <= letter <= "\udfff" for letter in str(key)):
            raise TypeError(f"{name}[{key!r}] can't be stored: its key isn't valid Unicode.")
        if lost := _losses(value):
            warn_once(f"{name}[{key!r}] holds {lost[0]}. Convert it yourself, since its class can't be stored.")


def is_kept(value: object) -> bool:
    """Whether the value can be stored, and comes back exactly as it is."""
    return is_json(value) and not _losses(value)


def _losses(value: object) -> list[str]:
    lost: list[str] = []
    for _, part in _inexact([], value):
        spelt(part, lost)
    return lost


@cache
def _user_data_fields(shape: type[Exact]) -> list[str]:
    fields = shape.model_fields.items()
    return [name for name, each in fields if _AS_PLAIN_JSON in each.metadata or UserData in get_args(each.annotation)]


def _inexact(path: list[str], value: Any) -> Iterator[tuple[list[str], Any]]:
    """The values that plain JSON changes, each with the keys that lead to it. In one process, some aren't JSON."""
    if type(value) is dict and all(type(key) is str and is_plain_json(key) for key in value):
        for key, item in value.items():
            yield from () if is_plain_json(item) else _inexact([*path, key], item)
    elif not is_plain_json(value) and is_json(value):
        yield path, value
