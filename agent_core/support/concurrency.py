"""Where blocking code and coroutines meet: threads that can be abandoned, and one event loop for each process."""

from __future__ import annotations

import asyncio
import contextvars
import operator
import os
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from agent_core.support.forks import ForkGuard
from agent_core.support.interrupts import Unwind, must_propagate

T = TypeVar("T")
ThreadWrapper = Callable[[Callable[[], Any]], Any]
"""Wraps each function that a coroutine hands to a thread. It is called in that thread, and calls the function."""

thread_cleanups: set[Callable[[], None]] = set()
"""Called in each of our threads when its work ends, to free a framework's thread-local resources, such as connections.
"""

LOOP_THREAD = "agent-core-loop"

_loops: dict[tuple[int, asyncio.AbstractEventLoop | None], asyncio.AbstractEventLoop] = {}


class _CallThreads:
    """The threads of one call of `on_loop`. They end when the task's context, which holds this object, is freed."""

    def __init__(self, wrapper: ThreadWrapper) -> None:
        self.wrapper = wrapper

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor()


_call_threads: contextvars.ContextVar[_CallThreads] = contextvars.ContextVar("call_threads")


class _DefaultExecutor(ThreadPoolExecutor):
    """Runs `asyncio.to_thread` and DNS lookups, with separate threads for each call of `on_loop`.

    In asyncio's single default pool, a few calls that hang would stall all the others, model requests included.
    """

    def submit(self, work: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        if (own := _call_threads.get(None)) is None:
            return super().submit(work, *args, **options)
        return own.pool.submit(own.wrapper, partial(work, *args, **options))


def shared_loop() -> asyncio.AbstractEventLoop:
    """The loop on which this process runs coroutines for blocking callers. A forked child gets its own."""
    return _loop_for(None)


def spare_loop() -> asyncio.AbstractEventLoop | None:
    """A second loop to use if the caller is about to block one of ours, as an async tool that calls `run` does."""
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return None
    return _loop_for(running) if running in list(_loops.values()) else None


def _loop_for(blocked: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop:
    key = os.getpid(), blocked
    if key not in _loops:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_DefaultExecutor())
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=_keep_running, args=(loop,), name=LOOP_THREAD, daemon=True).start()
        else:
            loop.close()
    return _loops[key]


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """Runs the loop, and restarts it after a `SystemExit` or `KeyboardInterrupt`.

    A task that a tool starts by itself isn't `guarded`. If it raises one of those, asyncio fails the task and also
    stops the loop.
    """
    while True:
        with suppress(SystemExit, KeyboardInterrupt), ForkGuard():
            return loop.run_forever()


def on_loop(
    awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None, wrapper: ThreadWrapper = operator.call
) -> Future[T]:
    """Starts `awaitable` on `loop`, by default the shared one. Cancelling the future cancels it."""

    async def run() -> T:
        _call_threads.set(_CallThreads(wrapper))
        return await guarded(awaitable)

    return asyncio.run_coroutine_threadsafe(run(), loop or shared_loop())


async def guarded(awaitable: Awaitable[T]) -> T:
    """Awaits user code, so that neither what it raises nor a child that it forks can harm the loop's other runs."""
    return await _drive_guarded(_as_coroutine(awaitable).__await__())


async def _as_coroutine(awaitable: Awaitable[T]) -> T:
    return await awaitable


@types.coroutine
def _drive_guarded(steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """Drives a coroutine as `await` does, with a `ForkGuard` around the code between each two suspensions.

    A child that the coroutine forks must never return to the event loop.
    """
    guard = ForkGuard()
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            with guard:
                try:
                    waits_for = resume(value)
                except StopIteration as stop:
                    result: T = stop.value
                    return result
                if guard.in_child:
                    raise RuntimeError("A forked child can't await anything on its parent's event loop.")
        except BaseException as error:
            if isinstance(error, Exception | asyncio.CancelledError | Unwind) or must_propagate(error):
                raise
            raise RuntimeError(f"The coroutine raised {error!r}.") from error
        try:
            resume, value = steps.send, (yield waits_for)
        except GeneratorExit:
            steps.close()
            raise
        except BaseException as error:
            resume, value = steps.throw, error


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Starts `work` in a new thread. A pool would run out of threads when calls nest or are abandoned."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        run_into(future, work)
        clean_up_thread()

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def run_into(future: Future[T], work: Callable[[], T]) -> None:
    """Calls `work` in this thread, and puts its result or error in `future`."""
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def clean_up_thread() -> None:
    for cleanup in tuple(thread_cleanups):
        cleanup()


class Abort:
    """Tells work in flight that its result is no longer wanted."""

    def __init__(self) -> None:
        self._signal: Future[None] = Future()
        self._lock = threading.RLock()
        self.is_set = False

    def set(self) -> None:
        with self._lock:
            if not self.is_set:
                self.is_set = True
                self._signal.set_result(None)

    def wait_for(self, future: Future[Any], timeout: float | None) -> bool:
        """Waits until `future` is done, this abort is set or the timeout passes. Returns whether `future` is done."""
        wait([future, self._signal], timeout, FIRST_COMPLETED)
        return future.done()

    def then(self, callback: Callable[[], object]) -> None:
        """Calls `callback` once this is set, at once if it already is."""
        self._signal.add_done_callback(lambda _: callback())
