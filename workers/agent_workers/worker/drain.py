"""How long a stopping worker lets its steps finish, and how it leaves if they don't."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

from celery.concurrency.solo import TaskPool as Solo

from agent_workers.errors import Unavailable
from agent_workers.ledger import fleet

if TYPE_CHECKING:
    from agent_workers.worker.process import Process

log = logging.getLogger(__name__)

_LAST_POP_SECONDS = 3
"""After a very short drain the consumer may still be popping, and would take back what is returned."""
_CLEAN_EXIT_SECONDS = 3


class Drain:
    def __init__(self) -> None:
        self.worker: Any = None
        """Celery's, if this process has its messages. Those of a prefork child stay with the parent."""
        self._pid, self._is_program = os.getpid(), False
        # Shared memory, since on prefork only the parent gets the signal, and only its children run steps.
        self._ends = multiprocessing.RawValue("d", 0)
        self._failed = multiprocessing.RawValue("b", False)

    def set_main_process(self, *, is_program: bool) -> None:
        """Called in the worker's main process. A worker that is no program is a thread in someone's test."""
        self._pid, self._is_program = os.getpid(), is_program

    @property
    def has_failed(self) -> bool:
        """Whether the worker stops of its own accord, which its exit code must show."""
        return bool(self._failed.value)

    @property
    def has_begun(self) -> bool:
        return bool(self._ends.value)

    @property
    def is_over(self) -> bool:
        return bool(0 < self._ends.value <= time.monotonic())

    def begin(self, seconds: float) -> None:
        if not self.has_begun and os.getpid() == self._pid:  # a tool's forked child shares the memory too
            self._ends.value = time.monotonic() + seconds

    def stop_worker(self) -> None:
        """Stops the whole worker as its operator would, from any of its processes."""
        self._failed.value = True
        if self._is_program and not self.has_begun:
            os.kill(self._pid, signal.SIGTERM)

    def enforce(self, process: Process) -> None:
        if not (self.is_over and process.leases.held):
            return
        # Celery would wait for the main thread. While a step is in it, no task of the user's is in this process.
        if process.node.owns_process or any(call.in_main_thread for call in process.threads.running):
            self.exit(process, failed=self.has_failed)
        else:
            process.release_steps()

    def exit(self, process: Process, *, failed: bool) -> None:
        """Ends this process at once, unless its last step has just ended."""
        # Steps that stop when they are handed back would let Celery close the channel while it is in use here.
        with self.worker.consumer.closing if self.worker and process.node.owns_process else nullcontext():
            if not process.leases.held:
                return
            with suppress(Unavailable):  # then their leases run out
                process.release_steps()
                fleet.leave(process.ledger, process.worker_info)
            if self.is_over:
                log.warning("The drain is over. Unfinished steps were handed back.")
            process.instrumentation.flush()
            if self.worker:
                self._return_messages()
            os._exit(1 if failed else (self.worker and self.worker.exitcode) or 0)

    def ensure_exit(self, process: Process) -> None:
        """Once Celery has stopped. Python's own exit would wait for the executors and children that tools left."""
        if self._is_program and (process.threads.running or multiprocessing.active_children()):
            timer = threading.Timer(_CLEAN_EXIT_SECONDS, os._exit, [self.worker.exitcode or 0])
            timer.daemon = True
            timer.start()

    def _return_messages(self) -> None:
        """Or a submit among them would wait out the visibility timeout."""
        consumer = self.worker.consumer
        if not isinstance(self.worker.pool, Solo):  # whose consumer is inside the step, and so pops nothing
            consumer.stopped.wait(_LAST_POP_SECONDS)
        try:
            consumer.task_consumer.channel.qos.restore_unacked()
        except Exception as error:
            log.warning("Unfinished tasks couldn't be put back on their queues: %s", error)
