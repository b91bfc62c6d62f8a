"""A tool's steps. Each runs once, and its result or its error is stored before the tool goes on."""

from __future__ import annotations

import asyncio
import copy
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from typing import Any, TypeVar

from agent_core.errors import StepFailed
from agent_core.support.concurrency import guarded, on_loop
from agent_core.tools.entry import ABANDONED, Entry, inside_step
from agent_core.values.failure import describe
from agent_core.values.limits import size_of
from agent_core.values.request import StateChanges
from agent_core.values.shape import as_json
from agent_core.values.waits import Memo

T = TypeVar("T")


@dataclass(eq=False)
class _Attempt:
    title: str
    memo: Memo
    can_be_cancelled: bool
    """Its function is a coroutine that hasn't ended. Cancelling any other would only lose its result."""
    began: float = field(default_factory=time.monotonic)
    task: asyncio.Task[None] | None = None
    has_overlapped: bool = False
    result: Any = None
    cause: Exception | None = None


class Steps:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._running: dict[str, _Attempt] = {}
        self._raised: dict[BaseException, str] = {}

    @property
    def can_be_cancelled(self) -> bool:
        """False while a step would go on after its async tool was cancelled."""
        return all(attempt.can_be_cancelled for attempt in list(self._running.values()))

    def run(self, title: str, work: Callable[[], Any]) -> Any:
        name = self._entry.name_step(title)
        if memo := self._entry.memos.get(name):
            return self._result_of(memo)
        attempt = self._begin(title, name, can_be_cancelled=False)
        try:
            with self._noting_result(attempt):
                attempt.result = self._finished(work())
            self._keep(attempt)
        finally:
            del self._running[title]
        return self._result_of(attempt.memo, attempt.cause)

    async def arun(self, title: str, work: Callable[[], Any]) -> Any:
        """The step is a task of its own, so that it is still stored if a `TaskGroup` cancels the one that awaits it."""
        name = self._entry.name_step(title)
        if memo := self._entry.memos.get(name):
            return self._result_of(memo)
        attempt = self._begin(title, name, can_be_cancelled=inspect.iscoroutinefunction(work))
        attempt.task = asyncio.create_task(self._perform(attempt, work))
        attempt.task.add_done_callback(partial(self._forget, title))
        try:
            await asyncio.shield(attempt.task)
        except asyncio.CancelledError:
            if attempt.can_be_cancelled and (self._entry.ending is None or self._entry.abort.is_set):
                attempt.task.cancel()
            raise
        return self._result_of(attempt.memo, attempt.cause)

    async def finishing(self, function: Awaitable[T]) -> T:
        """Awaits an async tool, and then the steps that it has left running. Otherwise those would run again."""
        try:
            return await function
        finally:
            running = self._running.values()
            while not self._entry.abort.is_set and (left := [each.task for each in running if each.task]):
                await asyncio.wait(left)

    def uncaught(self, error: BaseException) -> list[str]:
        """The memos of the failed steps that the function didn't catch, if it raised this error.

        Those that failed later count too: `gather` raises the first error, and drops the others.
        """
        if isinstance(error, BaseExceptionGroup):
            return sorted({name for each in error.exceptions for name in self.uncaught(each)})
        return [name for _, name in dropwhile(lambda raised: raised[0] is not error, self._raised.items())]

    def _begin(self, title: str, name: str, *, can_be_cancelled: bool) -> _Attempt:
        if title in self._running:  # a later entry might number the two the other way round
            raise self._entry.refused(f"Two steps named {title!r} ran at once. Give each a name of its own.")
        attempt = _Attempt(title, Memo(call_id=self._entry.call_id, name=name), can_be_cancelled)
        if other := next(iter(self._running.values()), None):
            attempt.has_overlapped = other.has_overlapped = True
        self._running[title] = attempt
        return attempt

    def _forget(self, title: str, task: asyncio.Task[None]) -> None:
        del self._running[title]
        if not task.cancelled():
            task.exception()  # or asyncio would log an unwinding that nobody awaits any more

    async def _perform(self, attempt: _Attempt, work: Callable[[], Any]) -> None:
        with self._noting_result(attempt):
            result = work() if attempt.can_be_cancelled else await asyncio.to_thread(work)
            attempt.result = await guarded(result) if inspect.isawaitable(result) else result
        attempt.can_be_cancelled = False
        await asyncio.to_thread(self._keep, attempt)

    @contextmanager
    def _noting_result(self, attempt: _Attempt) -> Iterator[None]:
        """Puts the result that the block sets, or its exception, into the attempt's memo."""
        limits, token = self._entry.limits, inside_step.set((self._entry, attempt.memo.name))
        try:
            with self._state_unchanged(attempt):
                yield
            limits.check_depth("its result", attempt.result)
            value = as_json("Its result", attempt.result)
            limits.check("max_tool_result_bytes", "Its result's size in bytes", size_of(value))
            attempt.memo.value = value
        except Exception as error:
            attempt.memo.error, attempt.cause = f"Step {attempt.title!r} failed: {describe(error)}", error
        finally:
            inside_step.reset(token)

    @contextmanager
    def _state_unchanged(self, attempt: _Attempt) -> Iterator[None]:
        """Undoes and refuses a step's edit. While steps overlap, an edit may have come from outside them all."""
        agent = self._entry.agent
        before = copy.deepcopy(agent.session_state or {}) if agent else {}
        try:
            yield
        finally:
            after = (agent.session_state or {}) if agent and not attempt.has_overlapped else before
            if (edited := StateChanges.between(before, after).keys) and agent:
                after.clear()
                after.update(before)
                agent.session_state = after
        if edited:
            raise RuntimeError(
                f"It changed session_state[{edited[0]!r}], which would be lost when the tool is entered again. "
                "Return the value from the step, and set it outside."
            )

    def _finished(self, result: Any) -> Any:
        if not inspect.isawaitable(result):
            return result
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return on_loop(result).result()
        if inspect.iscoroutine(result):
            result.close()  # or Python would warn that it was never awaited
        raise self._entry.refused("In an async tool, an async step needs `await context.astep(...)`.")

    def _keep(self, attempt: _Attempt) -> None:
        """A result that can't be stored ends the entry, or the function could go on from one that will be repeated."""
        entry, seconds = self._entry, time.monotonic() - attempt.began
        try:
            kept = not entry.abort.is_set and entry.host.keep(attempt.memo, attempt.title, seconds)
        except Exception as error:
            raise entry.refused(error) from None
        if not kept:
            entry.dropped_step = attempt.title, attempt.memo
            raise entry.refused(ABANDONED)

    def _result_of(self, memo: Memo, cause: Exception | None = None) -> Any:
        if memo.error is None:
            return copy.deepcopy(memo.value)
        self._raised[failed := StepFailed(memo.error)] = memo.name
        raise failed from cause
