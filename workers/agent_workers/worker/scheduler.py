"""Runs all of a process's steps in one thread, so that they share statements and a waiting step holds no thread.

A step is a coroutine that awaits only three things:

- `finished(future)`, for a model request or user code;
- `blocking(function)`, for anything else that may wait, such as a row's lock;
- `shared(function, item)`, for a statement that serves all the steps which need it at about the same time.

Between those it may read the ledger, which waits for no lock, and without which no step could go on anyway. That is why
this isn't asyncio: nothing here needs a second, async way to the database. `run_here` runs the same coroutine alone, in
the thread of a task that Celery runs itself.
"""

from __future__ import annotations

import threading
import types
from collections import defaultdict
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from agent_core.support.concurrency import Abort
from agent_workers.worker.spare_threads import SpareThreads

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
ForMany = Callable[[list[Any]], Sequence[Any]]

_MOST_IN_A_ROUND = 64
"""Bounds a statement's size, and how long a round's first step waits for its last."""


@dataclass(slots=True)
class _Finished:
    future: Future[Any]
    abort: Abort | None

    def then(self, wake: Callable[[], object]) -> None:
        """Calls `wake` once, from any thread."""
        first = threading.Lock()

        def wake_once(_: object = None) -> None:
            if first.acquire(blocking=False):
                wake()

        self.future.add_done_callback(wake_once)
        if self.abort:
            self.abort.then(wake_once)


@dataclass(slots=True)
class _Blocking:
    work: Callable[[], Any]


@dataclass(slots=True)
class _Shared:
    function: ForMany
    item: Any


_Need = _Finished | _Blocking | _Shared
_Answer = tuple[Any, BaseException | None]


@types.coroutine
def finished(future: Future[Any], *, unless: Abort | None = None) -> Generator[_Need, Any, None]:
    """Waits until the future is done, or the abort is set."""
    yield _Finished(future, unless)


@types.coroutine
def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Generator[_Need, T, T]:
    """Calls the function where it holds up no other step."""
    return (yield _Blocking(partial(function, *args, **kwargs)))


@types.coroutine
def shared(function: Callable[[list[Item]], Sequence[T]], item: Item) -> Generator[_Need, T, T]:
    """Calls the function with this item among others, and returns its result for this one.

    The function must wait for no lock.
    """
    return (yield _Shared(function, item))


def run_here(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs the coroutine to its end in the calling thread."""
    answer: _Answer = None, None
    while True:
        try:
            need = _resume(coroutine, answer)
        except StopIteration as end:
            result: T = end.value
            return result
        answer = _answer(partial(_meet_here, need))


def _meet_here(need: _Need) -> Any:
    match need:
        case _Finished():
            woken: SimpleQueue[None] = SimpleQueue()
            need.then(partial(woken.put, None))
            return woken.get()
        case _Blocking():
            return need.work()
        case _Shared():
            return need.function([need.item])[0]


@dataclass(slots=True)
class _Job:
    coroutine: Coroutine[Any, Any, Any]
    context: Context
    future: Future[Any]


class Scheduler:
    def __init__(self, threads: SpareThreads) -> None:
        self._threads = threads
        self._ready: SimpleQueue[tuple[_Job, _Answer] | None] = SimpleQueue()
        self._sharing: defaultdict[ForMany, list[tuple[_Job, Any]]] = defaultdict(list)
        self._unfinished, self._stopped, self._lock = 0, False, threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="agent-workers-steps", daemon=True)
        self._thread.start()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Any thread may call this. The future's callbacks run in the scheduler's thread, so they must not block."""
        job = _Job(coroutine, copy_context(), Future())
        # An abandoned tool may outlive the worker. A child that a tool forks has none of its threads, and perhaps a
        # copy of the lock that is held for ever.
        if not (self._thread.is_alive() and self._accept(job)):
            _settle(job.future, _answer(partial(run_here, coroutine)))
        return job.future

    def stop(self) -> None:
        """Ends the thread once the coroutines that it has begun are finished."""
        with self._lock:
            self._stopped = True
            self._ready.put(None)

    def _accept(self, job: _Job) -> bool:
        with self._lock:
            if not self._stopped:
                self._unfinished += 1
                self._ready.put((job, (None, None)))
            return not self._stopped

    def _serve(self) -> None:
        while not self._stopped or self._unfinished:
            self._round()

    def _round(self) -> None:
        """Advances the steps that are ready. Those that become ready during its statements make up the next round."""
        for _ in range(min(self._ready.qsize(), _MOST_IN_A_ROUND) or 1):
            if ready := self._ready.get():
                self._advance(*ready)
        while self._sharing:
            function = next(iter(self._sharing))
            jobs, items = zip(*self._sharing.pop(function), strict=True)
            results, error = _answer(partial(function, list(items)))
            for position, job in enumerate(jobs):
                self._advance(job, (None, error) if error else (results[position], None))

    def _advance(self, job: _Job, answer: _Answer) -> None:
        try:
            need = job.context.run(_resume, job.coroutine, answer)
            match need:
                case _Finished():
                    need.then(partial(self._ready.put, (job, (None, None))))
                case _Blocking():
                    self._start_thread(job, need.work)
                case _Shared():
                    self._sharing[need.function].append((job, need.item))
        except BaseException as end:
            with self._lock:
                self._unfinished -= 1
            _settle(job.future, (end.value, None) if isinstance(end, StopIteration) else (None, end))

    def _start_thread(self, job: _Job, work: Callable[[], Any]) -> None:
        try:
            self._threads.start(lambda: self._ready.put((job, job.context.run(_answer, work))))
        except RuntimeError as error:  # the system has no thread left, and the step must still give up its lease
            self._ready.put((job, (None, error)))


def _resume(coroutine: Coroutine[Any, Any, Any], answer: _Answer) -> _Need:
    value, error = answer
    need: _Need = coroutine.throw(error) if error else coroutine.send(value)
    return need


def _answer(work: Callable[[], Any]) -> _Answer:
    try:
        return work(), None
    except BaseException as error:
        return None, error


def _settle(future: Future[Any], answer: _Answer) -> None:
    value, error = answer
    future.set_exception(error) if error else future.set_result(value)
