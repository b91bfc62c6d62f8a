"""The drain: the time that a stopping worker gives its steps to finish."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time

_CLEAN_EXIT_SECONDS = 3


class Drain:
    """The state of one worker's drain. On the prefork pool, the parent and all of its children share it."""

    def __init__(self) -> None:
        self._pid, self._is_program = os.getpid(), False
        # Shared memory, since on prefork only the parent gets the signal, and only its children run steps.
        self._ends = multiprocessing.RawValue("d", 0)
        self._failed = multiprocessing.RawValue("b", False)

    def set_main_process(self, *, is_program: bool) -> None:
        """Records this process as the worker's main one. `is_program` is False if the worker is a thread in a test."""
        self._pid, self._is_program = os.getpid(), is_program

    @property
    def has_failed(self) -> bool:
        """Whether the worker is stopping because of a fault that it found itself. Its exit code must show that."""
        return bool(self._failed.value)

    @property
    def has_begun(self) -> bool:
        return bool(self._ends.value)

    @property
    def is_over(self) -> bool:
        return bool(0 < self._ends.value <= time.monotonic())

    def begin(self, seconds: float) -> None:
        if not self.has_begun and os.getpid() == self._pid:  # a child that a tool has forked shares the memory too
            self._ends.value = time.monotonic() + seconds

    def stop_worker(self) -> None:
        """Marks the worker as failed, and sends it SIGTERM as an operator would. Any of its processes may call this."""
        self._failed.value = True
        if self._is_program and not self.has_begun:
            os.kill(self._pid, signal.SIGTERM)

    def force_exit_soon(self, exit_code: int) -> None:
        """Ends the program in a few seconds, unless it has exited normally by then."""
        timer = threading.Timer(_CLEAN_EXIT_SECONDS, os._exit, [exit_code])
        timer.daemon = True
        timer.start()
