"""Where blocking code and coroutines meet: threads that can be abandoned, and one event loop for each process."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

thread_cleanups: set[Callable[[], None]] = set()
"""Called as each of `in_thread`'s threads ends, for what a framework keeps by thread, such as connections."""

_loops: dict[tuple[int, asyncio.AbstractEventLoop | None], asyncio.AbstractEventLoop] = {}


def shared_loop() -> asyncio.AbstractEventLoop:
    """The loop on which this process runs coroutines for blocking callers. A forked child gets its own."""
    return _loop_for(None)


def spare_loop() -> asyncio.AbstractEventLoop | None:
    """Another loop, if the caller is about to block one of ours, as an async tool that calls `run` does."""
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return None
    return _loop_for(running) if running in list(_loops.values()) else None


def _loop_for(blocked: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop:
    key = os.getpid(), blocked
    if key not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=loop.run_forever, name="agent-core-loop", daemon=True).start()
        else:
            loop.close()
    return _loops[key]


def on_loop(awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> Future[T]:
    """Starts `awaitable` on `loop`, by default the shared one. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(contained(awaitable), loop or shared_loop())


async def contained(awaitable: Awaitable[T]) -> T:
    try:
        return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:  # these would stop the loop, and every run on it
        raise RuntimeError(f"The coroutine raised {error!r}.") from error


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Starts `work` in a thread of its own. A pool would run dry when calls nest, or are abandoned."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            for cleanup in tuple(thread_cleanups):
                cleanup()

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


class Abort:
    """Tells work in flight that its result is no longer wanted."""

    def __init__(self) -> None:
        self._signal: Future[None] = Future()
        self._lock = threading.RLock()

    @property
    def is_set(self) -> bool:
        return self._signal.done()

    def set(self) -> None:
        with self._lock:
            if not self._signal.done():
                self._signal.set_result(None)

    def then(self, callback: Callable[[], object]) -> None:
        """Calls `callback` once this is set, at once if it already is."""
        self._signal.add_done_callback(lambda _: callback())
