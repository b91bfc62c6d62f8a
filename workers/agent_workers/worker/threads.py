"""Runs user code in spare threads, so that a worker's slot can go on to other work if the code hangs.

Python can't stop a thread. So a slot hands the code to a spare thread, and waits until it returns or the step is
aborted. Users choose the solo and prefork pools because they need the main thread, where signals work. On those pools
the code stays in the main thread.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from agent_core.definition.fields import is_workflow
from agent_core.errors import RunFailed
from agent_core.memory.memory import Memory
from agent_core.perform.effect import failed, model_call, perform
from agent_core.perform.scope import Scope
from agent_core.perform.threads import calls_user_code, needs_thread
from agent_core.support.concurrency import run_into
from agent_core.values.effects import CallModel, Effect, Prepare
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Failed, Outcome
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import has_only_ledger_stores
from agent_workers.worker.gil import GilWatch
from agent_workers.worker.hangs import HangWatch
from agent_workers.worker.runner import TaskRunner
from agent_workers.worker.scheduler import blocking, finished
from agent_workers.worker.spare_threads import SpareThreads
from agent_workers.worker.user_calls import Caller, UserCall, in_main_thread

T = TypeVar("T")


class UserThreads:
    def __init__(self, threads: SpareThreads, runner: TaskRunner, hangs: HangWatch, lease_seconds: float) -> None:
        self._threads, self._runner, self._hangs, self._gil = threads, runner, hangs, GilWatch(lease_seconds)
        self._calls: set[UserCall] = set()

    @property
    def running(self) -> list[UserCall]:
        return [call for call in list(self._calls) if call.ended_at is None]

    async def perform(self, claim: Claim, effect: Effect, scope: Scope, *, has_deadline: bool) -> Outcome:
        """Performs the effect.

        Returns as soon as the step is aborted, unless the code has to run in the main thread.
        """
        scope.abort.then(self._hangs.probe_loop)
        if not calls_user_code(effect, scope):
            return await self._perform_unwatched(effect, scope)
        caller, work = Caller(claim, scope.agent), partial(perform, effect, scope)
        scope.in_thread, scope.wrap_thread = partial(self._start, caller), partial(self._run_here, caller)
        scope.abort.then(caller.abandon)
        try:
            # A prefork child that is stuck gets replaced. A solo worker doesn't, so there a step with a deadline must
            # leave the main thread free.
            if in_main_thread() and (not has_deadline or self._runner.is_pool_child):
                return self._run_here(caller, work)
            await finished(future := self._start(caller, work), unless=scope.abort)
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

    async def _perform_unwatched(self, effect: Effect, scope: Scope) -> Outcome:
        if _may_block(effect, scope):
            return await blocking(self._runner.in_current_task(partial(perform, effect, scope)))
        if not isinstance(effect, CallModel):
            return perform(effect, scope)
        try:
            await finished(request := scope.start(model_call(effect, scope).make()))
            outcome: Outcome = request.result()
        except Exception as error:
            return failed(effect, error)
        return outcome

    def _new_call(self, caller: Caller) -> UserCall:
        self._calls.add(call := UserCall(caller))
        return call

    def _run_here(self, caller: Caller, work: Callable[[], T]) -> T:
        return self._new_call(caller).run(work)

    def _start(self, caller: Caller, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        call = partial(self._new_call(caller).run, self._runner.in_current_task(work))
        self._threads.start(partial(contextvars.copy_context().run, run_into, future, call))
        return future


def _may_block(effect: Effect, scope: Scope) -> bool:
    """For an effect that calls none of the user's functions. It may still use their stores, types and exporters."""
    if isinstance(effect, CallModel):
        return scope.has_mail or needs_thread(effect, scope)
    agent = scope.agent
    has_hooks = is_workflow(agent) or agent.response_model or agent.monitoring or type(agent.memory) is not Memory
    return not isinstance(effect, Prepare) or bool(has_hooks) or not has_only_ledger_stores(agent)
