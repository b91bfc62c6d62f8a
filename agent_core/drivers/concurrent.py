"""The driver of `arun`: a task for each pending effect."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from agent_core.drivers.permits import POLL_SECONDS, Permit
from agent_core.drivers.run import ABANDONED, LocalRun
from agent_core.events import RunResponseEvent
from agent_core.perform.effect import aperform
from agent_core.run.effects import Delegate, Effect
from agent_core.run.outcomes import Outcome

Inbox = asyncio.Queue[RunResponseEvent | asyncio.Task[Outcome]]


async def drive(run: LocalRun, first: Outcome | None = None) -> AsyncGenerator[RunResponseEvent]:
    run.state.spec.parallel = True
    try:
        async with aclosing(_turn(run, first)) as events:
            async for event in events:
                yield event
    except BaseException:  # the stream was closed, or its task cancelled
        if run.state.pending:
            async for _ in _turn(run, ABANDONED):
                pass
        raise


async def _turn(run: LocalRun, first: Outcome | None) -> AsyncGenerator[RunResponseEvent]:
    inbox: Inbox = asyncio.Queue()
    tasks: dict[int, asyncio.Task[Outcome]] = {}
    events = [] if first is None else run.feed(first)
    try:
        while True:
            if await _stop([tasks.pop(key) for key in tasks.keys() - run.state.pending.keys()]):
                inbox = asyncio.Queue()  # what abandoned effects still say is for no one
            for event in events:
                yield event
            if not run.state.pending:
                return
            for key, effect in run.state.pending.items():
                if key not in tasks:
                    tasks[key] = asyncio.create_task(_carry_out(run, effect, inbox))
                    tasks[key].add_done_callback(inbox.put_nowait)
            events = await _next(run, inbox)
    finally:
        await _stop(list(tasks.values()))


async def _next(run: LocalRun, inbox: Inbox) -> list[RunResponseEvent]:
    try:
        async with asyncio.timeout(run.seconds_left()):
            item = await inbox.get()
    except TimeoutError:
        return run.feed(run.timeout())
    if run.seconds_left() == 0:
        return run.feed(run.timeout())
    return run.feed(item.result()) if isinstance(item, asyncio.Task) else [run.relay(item)]


async def _stop(tasks: list[asyncio.Task[Outcome]]) -> bool:
    """Whether any was still running."""
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running)
    return bool(running)


async def _carry_out(run: LocalRun, effect: Effect, inbox: Inbox) -> Outcome:
    return await (_delegate(run, effect, inbox) if isinstance(effect, Delegate) else _perform(run, effect, inbox))


async def _delegate(run: LocalRun, effect: Delegate, inbox: Inbox) -> Outcome:
    child, first = run.open_child(effect)
    async with aclosing(drive(child, first)) as events:
        async for event in events:
            inbox.put_nowait(event)
    return run.close_child(child, effect)


async def _perform(run: LocalRun, effect: Effect, inbox: Inbox) -> Outcome:
    loop = asyncio.get_running_loop()

    def emit(event: RunResponseEvent) -> None:
        loop.call_soon_threadsafe(inbox.put_nowait, event)

    scope = run.scope(emit, loop)
    permit, outcome = Permit(effect, scope), None
    if effect.delay:
        await asyncio.sleep(effect.delay)
    while not permit.take():
        await asyncio.sleep(POLL_SECONDS)
    try:
        outcome = await aperform(effect, scope)
        return outcome
    finally:
        permit.give_back(outcome)
        if outcome is None:
            scope.abort.set()
