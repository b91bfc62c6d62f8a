"""Decides which exceptions from user code may propagate up through a run.

Only those that are meant to stop the process do. Any other, even a `SystemExit`, counts as a failure of that code.
"""

from __future__ import annotations

import inspect
import signal
import threading
import traceback
from itertools import pairwise

from agent_core.support.forks import in_a_worker


class Unwind(BaseException):
    """Leaves a tool that must wait. It is no `Exception`, so that the tool's own `except Exception` lets it through."""


def must_propagate(error: BaseException) -> bool:
    """Whether `error` must be raised again. Every place that catches `BaseException` from user code checks this."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return _is_ctrl_c(error) or _came_from_a_signal(error)
    # A program's signal handler may raise a custom `BaseException` to stop it. On a worker, only a tool could have
    # installed such a handler, so there it counts as the tool's failure.
    return not (isinstance(error, Exception) or in_a_worker()) and _came_from_a_signal(error)


def _is_ctrl_c(error: BaseException) -> bool:
    """Whether Python's default SIGINT handler may have raised `error`.

    That handler leaves no frame in the traceback, but it runs only in the main thread. A worker always replaces it.
    """
    return (
        isinstance(error, KeyboardInterrupt)
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )


def _came_from_a_signal(error: BaseException) -> bool:
    """Whether a signal handler raised it to stop the process, as Celery's do on the solo and prefork pools.

    A handler shows in the traceback as a function that was given the frame above it as an argument.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for interrupted, called in pairwise(frames):
        names, rest, _, values = inspect.getargvalues(called)
        gathered = values.get(rest or "")
        arguments = [*map(values.get, names), *(gathered if isinstance(gathered, tuple) else ())]
        if any(argument is interrupted for argument in arguments):
            return True
    return False
