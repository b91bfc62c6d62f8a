"""The driver of `run`. It performs one effect at a time, in the caller's thread where possible."""

from __future__ import annotations

import queue
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from agent_core.local.permits import POLL_SECONDS, Permit
from agent_core.local.run import ABANDONED, LocalRun
from agent_core.perform.scope import Scope
from agent_core.perform.threads import has_unlisted_tools
from agent_core.perform.toolbox import Toolbox
from agent_core.support.concurrency import in_thread, spare_loop
from agent_core.values.effects import Await, CallModel, CallTool, Delegate, Effect, Prepare
from agent_core.values.events import RunResponseEvent
from agent_core.values.outcomes import Outcome

Inbox = queue.SimpleQueue[RunResponseEvent | Future[Outcome]]


def drive(run: LocalRun, first: Outcome | None = None) -> Generator[RunResponseEvent]:
    run.state.spec.parallel = False
    try:
        yield from _run_effects(run, first)
    except BaseException:  # the stream was closed, or Ctrl-C
        if run.state.pending or run.state.resting:
            deque(_run_effects(run, ABANDONED), maxlen=0)
        raise


def _run_effects(run: LocalRun, first: Outcome | None) -> Generator[RunResponseEvent]:
    if first is not None:
        yield from run.feed(first)
    while run.has_work:
        effect = _next_effect(run)
        if isinstance(effect, Await):
            outcome = yield from _await(run, effect)
        else:
            outcome = yield from (_delegate(run, effect) if isinstance(effect, Delegate) else _perform(run, effect))
        yield from run.feed(outcome)


def _next_effect(run: LocalRun) -> Effect | Await:
    """Timers that are due go before a Prepare, so that they share one waking. Other waits go after pending effects."""
    if children := run.children_before_pause:
        return children[0]
    if (pending := next(iter(run.state.pending.values()), None)) is None:
        return min(run.live_waits, key=run.due)
    timers = [effect for effect in run.live_waits if effect.index is None] if isinstance(pending, Prepare) else []
    return next((effect for effect in timers if run.due(effect) <= time.time()), pending)


def _await(run: LocalRun, effect: Await) -> Generator[RunResponseEvent, None, Outcome]:
    while (seconds := run.due(effect) - time.time()) > 0:
        time.sleep(seconds)
    if effect.index is None:
        return run.wake(effect)
    entry = run.entry_to_find_agent(effect)
    outcome = run.perform(entry, run.scope(lambda _: None, spare_loop())) if entry else None
    return run.missing_agent(effect, outcome) or (yield from _delegate(run, effect))


def _delegate(run: LocalRun, effect: Delegate | Await) -> Generator[RunResponseEvent, None, Outcome]:
    child, first = run.open_child(effect)
    with closing(drive(child, first)) as events:
        yield from events
    return run.timeout() if run.seconds_left() == 0 else run.close_child(child, effect)


def _perform(run: LocalRun, effect: Effect) -> Generator[RunResponseEvent, None, Outcome]:
    inbox: Inbox = queue.SimpleQueue()
    scope = run.scope(inbox.put, spare_loop())
    permit, outcome = Permit(effect, scope), None
    if not _wait_to_start(run, effect, permit):
        return run.timeout()
    try:
        if run.seconds_left() is None and not _emits_events(effect, scope):
            outcome = run.perform(effect, scope)
        else:
            in_thread(partial(run.perform, effect, scope)).add_done_callback(inbox.put)
            outcome = yield from _watch(run, inbox)
        return outcome
    finally:
        permit.release(outcome)
        if outcome is None or outcome.kind == "halt":
            scope.abort.set()


def _wait_to_start(run: LocalRun, effect: Effect, permit: Permit) -> bool:
    """Waits out the effect's delay and its gate. False if the run's time ends first."""
    pause = effect.delay
    while (left := run.seconds_left()) != 0:
        if pause:
            time.sleep(pause if left is None else min(pause, left))
            pause = 0
        elif permit.take():
            return True
        else:
            pause = POLL_SECONDS
    return False


def _watch(run: LocalRun, inbox: Inbox) -> Generator[RunResponseEvent, None, Outcome]:
    """Yields the events of an effect that runs in another thread. Returns its outcome, or the run's timeout."""
    while (left := run.seconds_left()) != 0:
        try:
            item = inbox.get(timeout=left)
        except queue.Empty:
            continue
        if isinstance(item, Future):
            return item.result()
        yield run.relay(item)
    return run.timeout()


def _emits_events(effect: Effect, scope: Scope) -> bool:
    """Whether the effect emits events while it runs.

    If so it needs its own thread, so that the caller's thread is free to yield them.
    """
    if isinstance(effect, CallTool):
        if not (scope.state.spec.stream or scope.state.spec.parent):
            return False
        if (call := scope.state.call(effect.call_id)).live or has_unlisted_tools(scope):  # listing them may fail
            return True
        function = Toolbox(scope.agent).functions.get(call.tool.tool_name)
        return function is not None and function.signature.takes_context
    return isinstance(effect, CallModel) and scope.state.spec.stream
