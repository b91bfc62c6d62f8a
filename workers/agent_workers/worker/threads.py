"""Runs user code beside its slot, so that the slot can go on to other work if the code hangs.

Python can't stop a thread. So a slot hands the code to a spare thread, and waits for its result or for the step to be
aborted. The solo and prefork pools are chosen for their main thread, where signals work, so there the code stays in it.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from celery import _state as celery_state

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
from agent_workers.worker.hangs import Hangs
from agent_workers.worker.user_calls import Job, Origin, in_main_thread

if TYPE_CHECKING:
    from agent_workers.worker.process import Process

T = TypeVar("T")
Inbox = SimpleQueue[Callable[[], None] | None]


class Threads:
    def __init__(self, process: Process) -> None:
        self._drain = process.node.drain
        self._gil, self._hangs = GilWatch(process.settings.lease_seconds), Hangs(process)
        self._jobs: set[Job] = set()
        self._idle: list[Inbox] = []
        self._closed = False

    @property
    def running(self) -> list[Job]:
        return [job for job in list(self._jobs) if job.ended_at is None]

    def perform(self, claim: Claim, effect: Effect, scope: Scope, *, has_deadline: bool) -> Outcome:
        """Returns as soon as the step is aborted, unless the code has to stay in the main thread."""
        scope.abort.then(self._hangs.probe_loop)
        if not calls_user_code(effect, scope):
            return perform(effect, scope)
        origin, work = Origin(claim, scope.agent), partial(perform, effect, scope)
        scope.in_thread, scope.watch = partial(self._start, origin), partial(self._run_here, origin)
        scope.abort.then(origin.leave)
        try:
            # Celery replaces a prefork child that is stuck, but a solo worker has only this thread to lose.
            if in_main_thread() and not (has_deadline and self._drain.worker):
                return self._run_here(origin, work)
            woken: SimpleQueue[object] = SimpleQueue()
            (future := self._start(origin, work)).add_done_callback(woken.put)
            scope.abort.then(partial(woken.put, None))
            woken.get()
        finally:
            origin.leave()
        if future.done():
            return future.result()
        return Failed(effect=effect.id, failure=Failure.of(RunFailed(f"Step {claim.step.label} was abandoned.")))

    def watch(self) -> None:
        """Call it several times a second, from a thread that waits for nothing else."""
        jobs = list(self._jobs)
        ended = [job for job in jobs if job.ended_at]
        self._gil.check(jobs)
        self._jobs.difference_update(ended)
        self._hangs.check(jobs)

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    def _new_job(self, origin: Origin) -> Job:
        self._jobs.add(job := Job(origin))
        return job

    def _run_here(self, origin: Origin, work: Callable[[], T]) -> T:
        return self._new_job(origin).run(work)

    def _start(self, origin: Origin, work: Callable[[], T]) -> Future[T]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="agent-workers-tool", daemon=True).start()
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        job = partial(self._new_job(origin).run, _in_current_task(work))
        inbox.put(partial(contextvars.copy_context().run, run_into, future, job))
        return future

    def _serve(self, inbox: Inbox) -> None:
        while work := inbox.get():
            work()
            del work  # or an idle thread would keep its last run's state alive
            self._idle.append(inbox)
            if self._closed:
                self.close()


def _in_current_task(work: Callable[[], T]) -> Callable[[], T]:
    """Celery keeps `current_app`, `current_task` and its `request` by thread, so they are carried over."""
    app, task = celery_state.get_current_app(), celery_state.get_current_task()
    if task is None:
        return work
    request: Any = task.request

    def run() -> T:
        app.set_current()
        celery_state.push_current_task(task)
        task.request_stack.push(request)
        try:
            return work()
        finally:
            task.request_stack.pop()
            celery_state.pop_current_task()

    return run
