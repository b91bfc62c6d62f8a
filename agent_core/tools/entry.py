"""One entry into a tool's function.

A tool that must wait unwinds, and later runs again from its top. Each step and wait that it has passed before then
returns its memo, which is found by its name and by how often that name has come up in this entry.
"""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agent_core.support.concurrency import Abort
from agent_core.support.interrupts import Unwind
from agent_core.tools.host import Host, Runnable
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.options import check_name
from agent_core.values.outcomes import Suspended
from agent_core.values.state import Wait
from agent_core.values.waits import Memo


@dataclass(kw_only=True, eq=False)
class Entry:
    host: Host = field(default_factory=Host)
    call_id: str = ""
    effect: int = 0
    retries: int = 0
    """How often the tool has raised and been retried."""
    depth: int = 0
    """How many runs, from the top down to this one, a tool has started."""
    memos: Mapping[str, Memo] = field(default_factory=dict)
    limits: Limits = field(default_factory=lambda: DEFAULT_LIMITS)
    abort: Abort = field(default_factory=Abort)
    agent: Runnable | None = None
    """The tool's own copy of the agent, if it can see one."""

    ending: Suspended | str | Exception | None = None
    """Why the function unwinds: a wait, its own mistake, or the driver's error. Catching that changes nothing."""
    dropped_step: tuple[str, Memo] | None = None
    """The title and result of a step that ended after the call was abandoned."""
    _waiter: object = None
    _seen: Counter[str] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def current_step(self) -> str | None:
        """The name of the memo of the step that the caller is in, if that is a step of this entry."""
        entry, name = inside_step.get((None, None))
        return name if entry is self else None

    def name_step(self, name: str) -> str:
        check_name("A step's name", name)
        return self._next(f"step:{name}", f"Step {name!r}")

    def name_wait(self, kind: str, name: str | None) -> str:
        """Names a wait. `kind` includes a signal's key."""
        if name is not None:
            check_name("A wait's name", name)
        if isinstance(self.ending, Suspended) and self._waiter != _caller():
            self.ending = "Two waits were begun at once in one call. Wait for one after the other, or use `map`."
        return self._next(kind if name is None else f"wait:{name}", "A wait")

    def recall(self, name: str, about: str) -> Memo | None:
        """The wait's memo, if it is over. Fails the call if that memo answers something else."""
        memo = self.memos.get(name)
        if memo and memo.about != about:
            raise self.refused(
                f"The wait {name!r} is now for {about!r}, but its stored result is for {memo.about!r}. "
                "Compute what it asks in a step, or give a new wait a name= of its own."
            )
        return memo

    def suspended(self, wait: Wait, inputs: list[dict[str, Any]] | None = None) -> Unwind:
        """Notes the wait, and returns the exception with which to leave the function."""
        if not self.call_id:
            raise RuntimeError("A tool can wait only when an agent has called it.")
        self._waiter = _caller()
        self.ending = self.ending or Suspended(effect=self.effect, wait=wait, inputs=inputs or [])
        return Unwind()

    def refused(self, problem: str | Exception) -> Unwind:
        """Like `suspended`, but the call fails."""
        self.ending = self.ending or problem
        return Unwind()

    def go_on_unwinding(self) -> None:
        if self.ending is not None:
            raise Unwind

    def _next(self, base: str, what: str) -> str:
        self.go_on_unwinding()
        if self.abort.is_set:
            raise self.refused(ABANDONED)
        if self.current_step:
            raise self.refused(f"{what} can't be inside a step, since a stored step doesn't run again. Move it out.")
        with self._lock:
            self._seen[base] += 1
            return f"{base}#{self._seen[base]}"


ABANDONED = "The call was abandoned. It may still take effect."

inside_step: ContextVar[tuple[Entry, str]] = ContextVar("inside_step")


def _caller() -> object:
    """The task or thread that is running. A `finally` that waits again is in the same one as the wait before it."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()
