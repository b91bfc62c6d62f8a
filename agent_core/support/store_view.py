"""A read-only mapping over a store, which reads only what is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

V = TypeVar("V")


class StoreView(Mapping[str, V]):
    """A key for which `read` gives an empty value counts as missing."""

    def __init__(self, keys: Callable[[], Collection[str]], read: Callable[[str], V]) -> None:
        self._keys, self._read = keys, read

    def __getitem__(self, key: str) -> V:
        if value := self._read(key):
            return value
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return filter(self._read, self._keys())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))
