"""The driver of `arun`: a task for each pending effect and each wait."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from contextlib import aclosing
from typing import Self

from agent_core.local import blocking
from agent_core.local.permits import POLL_SECONDS, Permit
from agent_core.local.run import ABANDONED, LocalRun
from agent_core.perform.effect import aperform
from agent_core.support.concurrency import in_thread
from agent_core.values.effects import Await, Delegate, Effect, Persist
from agent_core.values.events import RunResponseEvent
from agent_core.values.outcomes import Outcome, Result
from agent_core.values.response import RunStatus

Inbox = asyncio.Queue[RunResponseEvent | asyncio.Task[Outcome]]


class Drive:
    """An async iterator that advances a run as its events are read. Closing it early cancels the run.

    It isn't an async generator, because an event loop that shuts down closes all of its generators at once, including
    those nested in others.
    """

    def __init__(self, run: LocalRun, first: Outcome | None = None) -> None:
        run.state.spec.parallel = True
        self._run = run
        self._inbox: Inbox = asyncio.Queue()
        self._tasks: dict[int, asyncio.Task[Outcome]] = {}
        self._last_started, self._at_rest = 0, False
        self._finding_agent = asyncio.Lock()
        self._events = deque(() if first is None else run.feed(first))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> RunResponseEvent:
        while not self._events and self._run.has_work:
            await self._step()
        if not self._events:
            self._at_rest = True
            await self._stop(list(self._tasks))  # a child that rests leaves its timers to its parent
            raise StopAsyncIteration
        return self._events.popleft()

    async def aclose(self) -> None:
        if not (self._run.state.pending or (self._run.state.resting and not self._at_rest)):
            return
        self._run.feed(ABANDONED)
        # Start storing the run before any await, since a loop that is shutting down may never resume this coroutine.
        stored = in_thread(lambda: list(blocking.drive(self._run)))
        await self._stop(list(self._tasks))
        await asyncio.wrap_future(stored)

    async def _step(self) -> None:
        """Starts the new effects, and waits for the next event or outcome.

        It doesn't scan all pending effects, so its cost doesn't grow with their number.
        """
        run, state = self._run, self._run.state
        if state.status is RunStatus.running or run.children_before_pause:
            for key in range(self._last_started + 1, state.last_effect + 1):
                self._start(state.pending.get(key) if state.status is RunStatus.running else None)
                self._start((state.waits or {}).get(key))
            self._last_started = state.last_effect
        else:  # only Persist is left. The other effects are abandoned, and the waits are kept in the state
            await self._stop(self._tasks.keys() - state.pending.keys())
            for key in state.pending.keys() - self._tasks.keys():
                self._start(state.pending[key])
        self._events += await self._next()

    def _start(self, effect: Effect | Await | None) -> None:
        if effect is None:
            return
        run, inbox = self._run, self._inbox
        if isinstance(effect, Await):
            work = _await(run, effect, inbox, self._finding_agent)
        else:
            work = _delegate(run, effect, inbox) if isinstance(effect, Delegate) else _perform(run, effect, inbox)
        self._tasks[effect.id] = asyncio.create_task(work)
        self._tasks[effect.id].add_done_callback(inbox.put_nowait)

    async def _next(self) -> list[RunResponseEvent]:
        run = self._run
        try:
            async with asyncio.timeout(run.seconds_left()):
                item = await self._inbox.get()
        except TimeoutError:
            return run.feed(run.timeout())
        if run.seconds_left() == 0:
            return run.feed(run.timeout())
        if not isinstance(item, asyncio.Task):
            return [run.relay(item)]
        if isinstance(outcome := item.result(), Result):
            self._tasks.pop(outcome.effect, None)
        return run.feed(outcome)

    async def _stop(self, effect_ids: Iterable[int]) -> None:
        over = [self._tasks.pop(key) for key in effect_ids]
        if over:
            self._inbox = asyncio.Queue()  # drops the tasks' outcomes, and any events that they still emit
        if running := [task for task in over if task.cancel()]:
            await asyncio.wait(running)


async def _await(run: LocalRun, effect: Await, inbox: Inbox, finding_agent: asyncio.Lock) -> Outcome:
    due = run.due(effect)
    while (seconds := due - time.time()) > 0:
        await asyncio.sleep(seconds)
    if effect.index is None:
        return run.wake(effect)
    async with finding_agent:
        entry = run.entry_to_find_agent(effect)
        outcome = await aperform(entry, run.scope(lambda _: None, asyncio.get_running_loop())) if entry else None
    return run.missing_agent(effect, outcome) or await _delegate(run, effect, inbox)


async def _delegate(run: LocalRun, effect: Delegate | Await, inbox: Inbox) -> Outcome:
    child, first = run.open_child(effect)
    async with aclosing(Drive(child, first)) as events:
        async for event in events:
            inbox.put_nowait(event)
    return run.close_child(child, effect)


async def _perform(run: LocalRun, effect: Effect, inbox: Inbox) -> Outcome:
    loop = asyncio.get_running_loop()

    def emit(event: RunResponseEvent) -> None:
        loop.call_soon_threadsafe(inbox.put_nowait, event)

    scope = run.scope(emit, loop)
    if isinstance(effect, Persist) and run.state.resting:  # its children go on reporting meanwhile
        scope.state = run.state.model_copy(deep=True)
    permit, outcome = Permit(effect, scope), None
    if effect.delay:
        await asyncio.sleep(effect.delay)
    while not permit.take():
        await asyncio.sleep(POLL_SECONDS)
    try:
        outcome = await aperform(effect, scope)
        return outcome
    finally:
        permit.release(outcome)
        if outcome is None:
            scope.abort.set()
