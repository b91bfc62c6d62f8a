"""Checks a dataclass's values against its annotations, so that a wrong type is reported at construction."""

from __future__ import annotations

from dataclasses import fields
from functools import cache
from typing import Any, Literal, get_origin, get_type_hints

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

_AGNOS = "Agno's "


def check_types(instance: object, whose: str) -> None:
    """Raises TypeError for the first field of the wrong type. `whose` starts the message, as in "Tool 'add':"."""
    for name, default, hint, written in _parameters(type(instance)):  # type: ignore[arg-type]
        if (value := getattr(instance, name)) is default:
            continue
        try:
            check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        except TypeCheckError:
            given = repr(value) if get_origin(hint) is Literal else kind_of(value)
            cure = " Import that class from agent_core: only Agno's tools work here." if _AGNOS in given else ""
            raise TypeError(f"{whose} {name} must be {written}, not {given}.{cure}") from None


def kind_of(value: object) -> str:
    if isinstance(value, list):
        return f"a list of {', '.join(sorted(set(map(_class_of, value))))}"
    return _class_of(value)


def _class_of(value: object) -> str:
    """Agno's classes are marked, since most have the same names as ours. Its tools are right as they are."""
    module, name = type(value).__module__, type(value).__name__
    return _AGNOS + name if module.startswith("agno.") and not module.startswith("agno.tools") else name


@cache
def _parameters(kind: type[Any]) -> list[tuple[str, Any, Any, Any]]:
    hints = get_type_hints(kind)
    return [(field.name, field.default, hints[field.name], field.type) for field in fields(kind) if field.init]
