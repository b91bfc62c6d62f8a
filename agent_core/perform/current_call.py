"""Which effect the model request under way serves. A request doesn't say, and `ScriptedModel` needs to know."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from agent_core.perform.scope import Scope
from agent_core.values.effects import CallModel

_calls: ContextVar[Sequence[tuple[CallModel, Scope]]] = ContextVar("calls", default=())


def current_call() -> tuple[CallModel, Scope] | None:
    return next(iter(_calls.get()), None)


@contextmanager
def calling(effect: CallModel, scope: Scope) -> Iterator[None]:
    token = _calls.set(calls := [(effect, scope)])
    try:
        yield
    finally:
        calls.clear()  # a connection has a copy of the context that opened it, and would keep the whole run alive
        _calls.reset(token)
