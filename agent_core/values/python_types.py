"""Spells the Python types that JSON lacks, such as tuples and enums, as JSON objects, and reads them back.

Reading imports nothing and calls no constructor of the user's. An enum or a named tuple is looked for among the
classes that the process has already defined.
"""

from __future__ import annotations

import logging
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from enum import Enum, Flag
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar
from weakref import WeakValueDictionary

log = logging.getLogger(__name__)

T = TypeVar("T")

_DICTS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, int, float, str, bool)} | _DICTS
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


def spelt(value: Any, lost: list[str]) -> Any:
    """The value, which `json.dumps` must take, with each dict and tuple as an object that names its type.

    A value of any other subclass is spelt as one of its base class, and described in `lost`.
    """
    kind = type(value)
    if isinstance(value, Enum):
        return {"enum": _name(kind), "member": value.name, "value": value}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return {"namedtuple": _name(kind), "items": [spelt(item, lost) for item in value]}
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return {"defaultdict": value.default_factory.__name__, "items": _keys_and_values(value, lost)}
    if kind in _DICTS.values():
        return {"dict": kind.__name__, "items": _keys_and_values(value, lost)}
    if kind in (list, tuple):
        items = [spelt(item, lost) for item in value]
        return items if kind is list else {"tuple": items}
    if value is None or kind in (str, int, float, bool):
        return value
    base = next(base for base in (dict, list, tuple, str, int, float) if isinstance(value, base))
    lost.append(f"a {kind.__name__}, which will be read back as a {base.__name__}")
    return spelt(base(value), lost) if base in (dict, list, tuple) else value


def rebuilt(spelling: dict[str, Any]) -> Any:
    """The `object_hook` with which to read the JSON of a spelt value."""
    match spelling:
        case {"tuple": items}:
            return tuple(items)
        case {"dict": name, "items": items}:
            return _DICTS[name](_paired(items))
        case {"defaultdict": factory, "items": items}:
            return defaultdict(_FACTORIES[factory], _paired(items))
        case {"namedtuple": name, "items": items}:
            if (kind := _find(name, tuple)) and len(kind._fields) == len(items):
                return tuple.__new__(kind, items)
            return _without_class(name, tuple(items))
        case {"enum": name, "member": member, "value": value}:
            if (kind := _find(name, Enum)) and (member in kind.__members__ or issubclass(kind, Flag)):
                return kind[member] if member in kind.__members__ else kind(value)
            return _without_class(name, value)
    raise ValueError(f"No type is spelt with the keys {', '.join(spelling)}.")


def _keys_and_values(value: dict[Any, Any], lost: list[str]) -> list[Any]:
    return [spelt(item, lost) for item in chain.from_iterable(value.items())]


def _paired(items: list[Any]) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _name(kind: type) -> str:
    _classes[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
    return name


def _find(name: str, base: type[object]) -> Any:
    if name not in _classes:
        for kind in with_subclasses(base):
            if f"{kind.__module__}:{kind.__qualname__}" == name:
                _classes[name] = kind
    return _classes.get(name)


def with_subclasses(base: type[T]) -> Iterator[type[T]]:
    """Yields the class and all its subclasses, parents first."""
    yield base
    for subclass in base.__subclasses__():
        yield from with_subclasses(subclass)


def _without_class(name: str, value: Any) -> Any:
    warn_once(f"A stored value is read as a {type(value).__name__}, since {name} has changed or isn't imported here.")
    return value


@lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    log.warning("%s", message)
