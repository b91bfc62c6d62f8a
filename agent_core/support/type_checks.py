"""Checks a dataclass's values against its annotations, so that a wrong type is reported at construction."""

from __future__ import annotations

from dataclasses import fields
from functools import cache
from typing import Any, Literal, get_origin, get_type_hints

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type


def check_types(instance: object, whose: str) -> None:
    """Raises TypeError for the first field of the wrong type. `whose` starts the message, as in "Tool 'add':"."""
    for name, default, hint, written in _parameters(type(instance)):  # type: ignore[arg-type]
        if (value := getattr(instance, name)) is default:
            continue
        try:
            check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        except TypeCheckError:
            given = repr(value) if get_origin(hint) is Literal else kind_of(value)
            raise TypeError(f"{whose} {name} must be {written}, not {given}.") from None


def kind_of(value: object) -> str:
    if isinstance(value, list):
        return f"a list of {', '.join(sorted({type(item).__name__ for item in value}))}"
    return type(value).__name__


@cache
def _parameters(kind: type[Any]) -> list[tuple[str, Any, Any, Any]]:
    hints = get_type_hints(kind)
    return [(field.name, field.default, hints[field.name], field.type) for field in fields(kind) if field.init]
