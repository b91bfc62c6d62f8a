"""A tool's steps. Each runs once, and its result or its error is stored before the tool goes on."""

from __future__ import annotations

import asyncio
import copy
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from agent_core.errors import StepFailed
from agent_core.support.concurrency import on_loop
from agent_core.tools.entry import ABANDONED, Entry, inside_step
from agent_core.values.failure import describe
from agent_core.values.limits import size_of
from agent_core.values.request import StateChanges
from agent_core.values.shape import as_json
from agent_core.values.waits import Memo

T = TypeVar("T")


class _Attempt:
    def __init__(self, memo: Memo) -> None:
        self.memo, self.began = memo, time.monotonic()
        self.result: Any = None
        self.cause: Exception | None = None


class Steps:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._running: dict[str, asyncio.Future[None] | None] = {}
        self._raised: dict[StepFailed, str] = {}

    def run(self, title: str, work: Callable[[], Any]) -> Any:
        name = self._entry.name_step(title)
        if memo := self._entry.memos.get(name):
            return self._result_of(memo)
        with self._alone(title):
            with self._attempt(title, name) as attempt:
                attempt.result = self._finished(work())
            self._keep(attempt, title)
        return self._result_of(attempt.memo, attempt.cause)

    async def arun(self, title: str, work: Callable[[], Any]) -> Any:
        name = self._entry.name_step(title)
        if memo := self._entry.memos.get(name):
            return self._result_of(memo)
        with self._alone(title, asyncio.get_running_loop().create_future()):
            with self._attempt(title, name) as attempt:
                result = work() if inspect.iscoroutinefunction(work) else await asyncio.to_thread(work)
                attempt.result = await result if inspect.isawaitable(result) else result
            await asyncio.to_thread(self._keep, attempt, title)
        return self._result_of(attempt.memo, attempt.cause)

    async def finishing(self, function: Awaitable[T]) -> T:
        """Awaits an async tool, and then the steps that it has left running. Otherwise those would run again."""
        try:
            return await function
        finally:
            while not self._entry.abort.is_set and (running := [each for each in self._running.values() if each]):
                await asyncio.wait(running)

    def raised_by(self, error: BaseException) -> list[str]:
        """The memos of the failed steps whose `StepFailed` is this error, or is in this group of errors."""
        if isinstance(error, BaseExceptionGroup):
            return [name for each in error.exceptions for name in self.raised_by(each)]
        return [name for raised, name in self._raised.items() if raised is error]

    @contextmanager
    def _alone(self, title: str, done: asyncio.Future[None] | None = None) -> Iterator[None]:
        if title in self._running:  # a later entry might number the two the other way round
            raise self._entry.refused(f"Two steps named {title!r} ran at once. Give each a name of its own.")
        self._running[title] = done
        try:
            yield
        finally:
            del self._running[title]
            if done:
                done.set_result(None)

    @contextmanager
    def _attempt(self, title: str, name: str) -> Iterator[_Attempt]:
        """Turns the result that the block sets, or its exception, into the attempt's memo."""
        attempt, limits = _Attempt(Memo(call_id=self._entry.call_id, name=name)), self._entry.limits
        token = inside_step.set((self._entry, name))
        try:
            with self._state_unchanged():
                yield attempt
            limits.check_depth("its result", attempt.result)
            value = as_json("Its result", attempt.result)
            limits.check("max_tool_result_bytes", "Its result's size in bytes", size_of(value))
            attempt.memo.value = value
        except Exception as error:
            attempt.memo.error, attempt.cause = f"Step {title!r} failed: {describe(error)}", error
        finally:
            inside_step.reset(token)

    @contextmanager
    def _state_unchanged(self) -> Iterator[None]:
        state = self._entry.session_state
        before = copy.deepcopy(state)
        try:
            yield
        finally:
            if edited := StateChanges.between(before, state).keys:
                state.clear()
                state.update(before)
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
        getattr(result, "close", list)()  # or Python would warn that it was never awaited
        raise self._entry.refused("In an async tool, an async step needs `await context.astep(...)`.")

    def _keep(self, attempt: _Attempt, title: str) -> None:
        """A result that can't be stored ends the entry, or the function could go on from one that will be repeated."""
        entry = self._entry
        try:
            kept = not entry.abort.is_set and entry.host.keep(attempt.memo, title, time.monotonic() - attempt.began)
        except Exception as error:
            raise entry.refused(error) from None
        if not kept:
            raise entry.refused(ABANDONED)

    def _result_of(self, memo: Memo, cause: Exception | None = None) -> Any:
        if memo.error is None:
            return copy.deepcopy(memo.value)
        self._raised[failed := StepFailed(memo.error)] = memo.name
        raise failed from cause
