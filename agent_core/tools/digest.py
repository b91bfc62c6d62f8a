"""A digest of any Python value, for the keys of cached results.

Data counts by value, so that it has the same digest in every process. An object whose data can't be read, such as a
connection, counts by identity.
"""

from __future__ import annotations

import hashlib
import inspect
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, EllipsisType, ModuleType
from typing import Any
from uuid import UUID

from agent_core.support.ids import nonce
from agent_core.tools.callables import layers
from agent_core.tools.foreign.shapes import AgnoToolkit, fits
from agent_core.tools.toolkit import Toolkit

_BY_REPR = (
    *(str, bytes, int, float, complex, type(None), EllipsisType, range, Decimal, Enum, UUID, PurePath),
    *(date, time, timedelta, tzinfo, type, ModuleType, logging.Logger),
)
_NO_DATA = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_DEEPEST_OBJECT, _MOST_ITEMS = 4, 10_000


def digest(value: object) -> str:
    return hashlib.sha256(repr(_Walk().described(value, 0)).encode(errors="backslashreplace")).hexdigest()


def built_with(function: Callable[..., Any]) -> Iterator[tuple[object, str, Any]]:
    """A callable's code and the values that it holds, each after its holder and its name there."""
    for layer in layers(function):
        if isinstance(layer, partial):
            yield layer, "", layer.args
            yield from ((layer, name, value) for name, value in layer.keywords.items())
            continue
        if inspect.isfunction(code := getattr(layer, "__func__", layer)):
            yield code, code.__qualname__, (code.__code__, code.__defaults__, code.__kwdefaults__)
            for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
                with suppress(ValueError):  # the variable has no value yet
                    if not any(cell.cell_contents is each for each in layers(function)):
                        yield cell, name, cell.cell_contents
        if not inspect.isfunction(layer):
            owner = getattr(layer, "__self__", layer)
            yield owner, "", type(owner) if hasattr(owner, "__dict__") and not isinstance(owner, type) else owner
            yield from ((owner, name, value) for name, value in _attributes(owner).items())


def _attributes(value: object) -> dict[str, Any]:
    """The object's own attributes, and the data that its class gives it."""
    if not hasattr(value, "__dict__") or isinstance(value, ModuleType):
        return {}
    kinds = reversed((value if isinstance(value, type) else type(value)).__mro__)
    shared = {name: each for kind in kinds for name, each in vars(kind).items() if not name.startswith("_")}
    data = {name: each for name, each in shared.items() if isinstance(each, str | int | float | list | tuple | dict)}
    return data | ({} if isinstance(value, type) else _own_attributes(value))


def _own_attributes(value: object) -> dict[str, Any]:
    """A toolkit's lists of its tools are left out. They lead back to it, and no result depends on them."""
    if isinstance(value, Toolkit):
        return value._cache_inputs
    left_out = ("tools", "_async_tools", "functions", "async_functions") if fits(value, AgnoToolkit) else ()
    return {name: each for name, each in vars(value).items() if name not in left_out}


class _Walk:
    """Visits each object once, however often it is referred to."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, object]] = {}

    def described(self, value: Any, depth: int) -> Any:
        if isinstance(value, _BY_REPR):
            return repr(value)
        if isinstance(value, _NO_DATA):
            return None
        if id(value) in self._seen and not isinstance(value, tuple):
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        try:
            return self._data(value, depth) or _identity(_Same(value))
        except Exception:  # some objects refuse to be iterated, or change meanwhile
            return _identity(_Same(value))

    def _data(self, value: Any, depth: int) -> tuple[Any, ...] | None:
        inner = partial(self.described, depth=depth)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, inner(value.co_consts)
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            if len(value) > _MOST_ITEMS:
                return _identity(_Same(value)), len(value)
            items = [inner(item) for item in (value.items() if isinstance(value, Mapping) else value)]
            return type(value).__name__, items if isinstance(value, list | tuple) else sorted(map(repr, items))
        with suppress(TypeError, ValueError), memoryview(value) as array:
            return array.format, array.shape, hashlib.sha256(array.tobytes()).digest()
        if depth >= _DEEPEST_OBJECT:
            return None
        inner = partial(self.described, depth=depth + 1)
        if isinstance(value, BuiltinFunctionType):
            return value.__qualname__, inner(value.__self__)
        if inspect.isroutine(value) or isinstance(value, partial):
            return tuple((name, inner(each)) for _, name, each in built_with(value))
        return (repr(type(value)), inner(_attributes(value))) if getattr(value, "__dict__", None) else None


class _Same:
    """Compares by identity. It holds its object, so that no other can get the same id."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


@lru_cache(maxsize=256)
def _identity(_: _Same) -> str:
    """An object that has been forgotten gets a new one, which only makes a tool run again."""
    return nonce()
