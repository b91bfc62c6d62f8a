"""What a tool's result may depend on besides its arguments: its code, and the values that it was built with.

Data counts by value, so that tools which are built alike share their results in every process. An object whose data
can't be read, such as a connection, counts by identity.
"""

from __future__ import annotations

import hashlib
import inspect
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, EllipsisType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from agent_core.support.ids import nonce
from agent_core.tools.callables import layers
from agent_core.tools.toolkit import Toolkit

_BY_REPR = (
    *(str, bytes, int, float, complex, type(None), EllipsisType, range, Decimal, Enum, UUID, PurePath),
    *(date, time, timedelta, tzinfo, type, ModuleType, logging.Logger),
)
_NO_DATA = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_DEEPEST_OBJECT, _MOST_ITEMS, _MOST_REMEMBERED = 4, 10_000, 1024

_Place = tuple[int, str]
"""The id of an object or a closure's cell, and the name of a value in it."""


class _OwnChange(NamedTuple):
    now: str
    original: str


_own_changes: dict[_Place, _OwnChange] = {}
_identities: dict[int, tuple[object, str]] = {}
"""Each object is held, so that no other can get its id."""
_lock = threading.Lock()


def digest(value: object) -> str:
    return hashlib.sha256(repr(_described(value, ())).encode(errors="backslashreplace")).hexdigest()


def fingerprint(function: Callable[..., Any]) -> list[tuple[str, str]]:
    found = []
    for place, now in _digests(function).items():
        change = _own_changes.get(place)
        found.append((place[1], change.original if change and change.now == now else now))
    return found


@contextmanager
def ignoring_own_changes(function: Callable[..., Any]) -> Iterator[None]:
    """Keeps the fingerprint as it was across a call, or a tool that counts its calls would never find its results."""
    before = _digests(function)
    try:
        yield
    finally:
        for place, now in _digests(function).items():
            if (was := before.get(place, now)) != now:
                earlier = _own_changes.get(place)
                original = earlier.original if earlier and earlier.now == was else was
                _remember(_own_changes, place, _OwnChange(now, original))


def _digests(function: Callable[..., Any]) -> dict[_Place, str]:
    return {(id(holder), name): digest(value) for holder, name, value in _built_with(function)}


def _built_with(function: Callable[..., Any]) -> Iterator[tuple[object, str, Any]]:
    for layer in layers(function):
        if isinstance(layer, partial):
            yield layer, "", layer.args
            yield from ((layer, name, value) for name, value in layer.keywords.items())
        elif inspect.isfunction(code := getattr(layer, "__func__", layer)):
            yield code, code.__qualname__, (code.__code__, code.__defaults__, code.__kwdefaults__)
            for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
                with suppress(ValueError):  # the variable has no value yet
                    if not any(cell.cell_contents is each for each in layers(function)):
                        yield cell, name, cell.cell_contents
        if not (isinstance(layer, partial) or inspect.isfunction(layer)):
            owner = getattr(layer, "__self__", layer)
            yield owner, "", type(owner) if hasattr(owner, "__dict__") and not isinstance(owner, type) else owner
            yield from ((owner, name, value) for name, value in _attributes(owner).items())


def _attributes(value: object) -> dict[str, Any]:
    if isinstance(value, Toolkit):
        return value._cache_inputs
    return {} if isinstance(value, type) else dict(getattr(value, "__dict__", {}))


def _described(value: Any, within: tuple[Any, ...]) -> Any:
    """A form of the value whose `repr` is the same in every process, as far as the value can be read."""
    if isinstance(value, _BY_REPR):
        return repr(value)
    if isinstance(value, _NO_DATA) or any(value is each for each in within):
        return None
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _described(value.co_consts, within)
    inner = partial(_described, within=(*within, value))
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if len(value) > _MOST_ITEMS:
            return _identity(value), len(value)
        if isinstance(value, Mapping):
            return sorted(repr((inner(key), inner(item))) for key, item in list(value.items()))
        items = [inner(item) for item in list(value)]
        return sorted(map(repr, items)) if isinstance(value, set | frozenset) else items
    if sum(hasattr(each, "__dict__") for each in within) < _DEEPEST_OBJECT:
        if isinstance(value, BuiltinFunctionType):
            return value.__qualname__, inner(value.__self__)
        if inspect.isroutine(value) or isinstance(value, partial):
            return [(name, inner(each)) for _, name, each in _built_with(value)]
        if (attributes := _attributes(value)) or isinstance(value, Toolkit):
            return repr(type(value)), inner(attributes)
    return _identity(value)


def _identity(value: object) -> str:
    known = _identities.get(id(value)) or (value, nonce())
    _remember(_identities, id(value), known)
    return known[1]


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    """Forgets the oldest entry once the table is full, which can only make a call run that a cache could have saved."""
    with _lock:
        table.pop(key, None)
        table[key] = value
        if len(table) > _MOST_REMEMBERED:
            del table[next(iter(table))]
