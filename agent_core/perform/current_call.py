"""Which effect the model request under way serves. A request doesn't say, and `ScriptedModel` needs to know."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agent_core.perform.scope import Scope
from agent_core.values.effects import CallModel

current_call: ContextVar[tuple[CallModel, Scope] | None] = ContextVar("current_call", default=None)


@contextmanager
def calling(effect: CallModel, scope: Scope) -> Iterator[None]:
    token = current_call.set((effect, scope))
    try:
        yield
    finally:
        current_call.reset(token)
