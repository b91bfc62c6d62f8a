"""Waits for a follower's messages and hands them to it, in a thread or in an event loop."""

from __future__ import annotations

import asyncio
import queue
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from agent_core.values.events import RunResponseEvent
from agent_workers.transport.streams.followers import Follower
from agent_workers.transport.streams.hub import Hub, Messages

_BUILT_AT_ONCE = 50

F = TypeVar("F", bound=Follower)

_turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakValueDictionary()


def follow(hub: Hub, follower: Follower, timeout: float | None = None) -> Generator[RunResponseEvent]:
    """Yields the follower's events until it is done, or the time is up."""
    inbox: queue.SimpleQueue[Messages] = queue.SimpleQueue()
    watch, deadline = follower.watch(inbox.put), _deadline(timeout)

    def receive() -> Messages:
        with suppress(queue.Empty), follower.poll(lambda: inbox.put([])):
            return inbox.get(timeout=follower.patience(deadline))
        return []

    if follower.done:
        return
    hub.add(watch)
    try:
        while not follower.done:
            last_round = time.monotonic() >= deadline
            yield from follower.take(receive())
            if last_round:
                return
            if watch.is_over and not follower.done:  # as after a pause that has since been answered
                hub.add(watch)
    finally:
        hub.remove(watch)


async def in_turn(build: Callable[[], F]) -> F:
    """Builds a follower in a thread, once few others are being built.

    A new follower is sent its stream's whole history. If thousands began at once, all those histories would be in
    memory together, waiting for a thread.
    """
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_BUILT_AT_ONCE)):
        return await asyncio.to_thread(build)


class _Inbox:
    """Carries batches from threads to one task, in a twentieth of the memory of an `asyncio.Queue`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._batches: list[Messages] = []
        self._arrival: asyncio.Future[None] | None = None

    def put(self, messages: Messages) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._put, messages)

    def wake(self) -> None:
        self.put([])

    async def wait(self, timeout: float | None) -> None:
        """Returns once there is a batch to `pop`, which is an empty one if the time is up."""
        if not self._batches:
            self._arrival = self._loop.create_future()
            timer = None if timeout is None else self._loop.call_later(timeout, self._put, [])
            try:
                await self._arrival
            finally:
                if timer:
                    timer.cancel()

    def pop(self) -> Messages:
        return self._batches.pop(0)

    def _put(self, messages: Messages) -> None:
        self._batches.append(messages)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


async def afollow(hub: Hub, follower: Follower, timeout: float | None = None) -> AsyncGenerator[RunResponseEvent]:
    """Like `follow`. While it waits, it holds no thread and no event.

    An event takes several KB, or far more with a tool's result. So each loop that passes these on deletes its own too.
    """
    inbox = _Inbox()
    watch, deadline = follower.watch(inbox.put), _deadline(timeout)
    if follower.done:
        return
    adding = asyncio.get_running_loop().run_in_executor(None, hub.add, watch)
    try:
        while not follower.done:
            last_round = time.monotonic() >= deadline
            with follower.poll(inbox.wake):
                await inbox.wait(follower.patience(deadline))
            for event in await asyncio.to_thread(follower.take, inbox.pop()):
                yield event
                del event
            if last_round:
                return
            if watch.is_over and not follower.done:
                adding = asyncio.get_running_loop().run_in_executor(None, hub.add, watch)
    finally:
        adding.add_done_callback(lambda _: hub.remove(watch))


def _deadline(timeout: float | None) -> float:
    return float("inf") if timeout is None else time.monotonic() + timeout
