"""Keeps a process that user code forks from acting as its parent.

A fork copies the parent's signal handlers, its sockets and the stack of the run. Left alone, the child would answer
SIGTERM as its parent does, and on leaving the tool it would go on with the run beside its parent.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import NoReturn

_in_user_code = ContextVar("in_user_code", default=False)
_detaches_all: set[int] = set()
_forking = threading.local()


class ForkGuard:
    """Wraps user code. A child that the code forks exits on leaving the block, as it would at the end of a script."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def in_child(self) -> bool:
        return os.getpid() != self._pid

    def __enter__(self) -> None:
        if self.in_child:  # a user's task has forked, and the child's copy of the event loop kept running
            _exit(None)
        self._token = _in_user_code.set(True)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.in_child:
            _exit(error)
        _in_user_code.reset(self._token)


def detach_every_child() -> None:
    """Makes every child of this process reset its signal handlers, not only one that is forked inside a `ForkGuard`.

    Workers call this. It covers forks from a tool's own threads, as when a `multiprocessing.Pool` replaces a process.
    """
    _detaches_all.add(os.getpid())


def in_a_worker() -> bool:
    return os.getpid() in _detaches_all


def after_fork(reset: Callable[[], object]) -> None:
    """Has each forked child call `reset`, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _exit(error: BaseException | None) -> NoReturn:
    """Ends a forked child without running `atexit` functions or finalizers: they would close its parent's sockets."""
    code = 1
    try:
        if error is None:
            code = 0
        elif not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif isinstance(error.code, int | None):
            code = (error.code or 0) & 0xFF
        else:
            print(error.code, file=sys.stderr)
        _flush()
    finally:
        os._exit(code)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):  # there is none, or it is closed
            stream.flush()


def _before_fork() -> None:
    _forking.mask = None
    if _in_user_code.get() or in_a_worker():
        _flush()  # or the child would print the parent's buffered text again
        # Block signals, so that one sent right after the fork waits until the child has reset its handlers.
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def _unblock_signals() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _detach() -> None:
    if _forking.mask is None:
        return
    gc.freeze()  # collecting the parent's garbage could write to the sockets that the two share
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # an ignored signal stays ignored, as it does across `exec`
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    _unblock_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_unblock_signals, after_in_child=_detach)
