"""Runs user code in spare threads, so that a worker's slot can go on to other work if the code hangs.

Python can't stop a thread. So a slot hands the code to a spare thread, and waits until it returns or the step is
aborted. Users choose the solo and prefork pools because they need the main thread, where signals work. On those pools
the code stays in the main thread.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from agent_core.errors import RunFailed
from agent_core.perform.effect import perform
from agent_core.perform.scope import Scope
from agent_core.perform.threads import calls_user_code
from agent_core.support.concurrency import run_into
from agent_core.values.effects import Effect
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Failed, Outcome
from agent_workers.ledger.claims import Claim
from agent_workers.worker.gil import GilWatch
from agent_workers.worker.hangs import HangWatch
from agent_workers.worker.runner import TaskRunner
from agent_workers.worker.user_calls import Caller, UserCall, in_main_thread

T = TypeVar("T")
Inbox = SimpleQueue[Callable[[], None] | None]


class UserThreads:
    def __init__(self, runner: TaskRunner, hangs: HangWatch, lease_seconds: float) -> None:
        self._runner, self._hangs, self._gil = runner, hangs, GilWatch(lease_seconds)
        self._calls: set[UserCall] = set()
        self._idle: list[Inbox] = []
        self._closed = False

    @property
    def running(self) -> list[UserCall]:
        return [call for call in list(self._calls) if call.ended_at is None]

    def perform(self, claim: Claim, effect: Effect, scope: Scope, *, has_deadline: bool) -> Outcome:
        """Performs the effect.

        Returns as soon as the step is aborted, unless the code has to run in the main thread.
        """
        scope.abort.then(self._hangs.probe_loop)
        if not calls_user_code(effect, scope):
            return perform(effect, scope)
        caller, work = Caller(claim, scope.agent), partial(perform, effect, scope)
        scope.in_thread, scope.wrap_thread = partial(self._start, caller), partial(self._run_here, caller)
        scope.abort.then(caller.abandon)
        try:
            # A prefork child that is stuck gets replaced. A solo worker doesn't, so there a step with a deadline must
            # leave the main thread free.
            if in_main_thread() and (not has_deadline or self._runner.is_pool_child):
                return self._run_here(caller, work)
            woken: SimpleQueue[object] = SimpleQueue()
            (future := self._start(caller, work)).add_done_callback(woken.put)
            scope.abort.then(partial(woken.put, None))
            woken.get()
        finally:
            caller.abandon()
        if future.done():
            return future.result()
        return Failed(effect=effect.id, failure=Failure.of(RunFailed(f"Step {claim.step.label} was abandoned.")))

    def watch(self) -> None:
        """Checks for a held GIL and for hangs. Call it several times a second, from a thread that does nothing else."""
        calls = list(self._calls)
        ended = [call for call in calls if call.ended_at]
        self._gil.check(calls)
        self._calls.difference_update(ended)
        self._hangs.check(calls)

    def close(self) -> None:
        """Ends the idle threads. A busy one ends when its call returns."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    def _new_call(self, caller: Caller) -> UserCall:
        self._calls.add(call := UserCall(caller))
        return call

    def _run_here(self, caller: Caller, work: Callable[[], T]) -> T:
        return self._new_call(caller).run(work)

    def _start(self, caller: Caller, work: Callable[[], T]) -> Future[T]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="agent-workers-tool", daemon=True).start()
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        call = partial(self._new_call(caller).run, self._runner.in_current_task(work))
        inbox.put(partial(contextvars.copy_context().run, run_into, future, call))
        return future

    def _serve(self, inbox: Inbox) -> None:
        while work := inbox.get():
            work()
            del work  # or an idle thread would keep its last run's state alive
            self._idle.append(inbox)
            if self._closed:
                self.close()
