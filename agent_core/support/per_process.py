"""Keeps what is costly to make and can't cross a fork: connection pools, threads, loaded models."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def per_process(make: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Calls `make` once for each process and set of arguments, however many threads ask at once."""
    # A forked child keeps its parent's values without using them. Freeing them could wait for threads that exist only
    # in the parent.
    values: dict[Hashable, T] = {}
    locks: dict[Hashable, threading.Lock] = {}

    @functools.wraps(make)
    def get(*arguments: *Arguments) -> T:
        key = (os.getpid(), arguments)
        with locks.setdefault(key, threading.Lock()):
            if key not in values:
                values[key] = make(*arguments)
            return values[key]

    return get


def leak(*containers: list[Any] | dict[Any, Any]) -> None:
    """For a forked child: empties the containers, and keeps their items from being finalized, even at exit."""
    for container in containers:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(container.copy()))
        container.clear()
