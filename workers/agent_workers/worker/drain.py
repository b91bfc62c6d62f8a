"""How long a stopping worker lets its steps finish, and how it leaves if they don't."""

from __future__ import annotations

import logging
import multiprocessing
import os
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


class Drain:
    def __init__(self) -> None:
        self.worker: Any = None
        """Celery's, if this process has its messages. Those of a prefork child stay with the parent."""
        self._ends = multiprocessing.RawValue("d", 0)  # shared memory: only the parent gets the signal

    @property
    def has_begun(self) -> bool:
        return bool(self._ends.value)

    @property
    def is_over(self) -> bool:
        return bool(0 < self._ends.value <= time.monotonic())

    def begin(self, seconds: float) -> None:
        if not self.has_begun:
            self._ends.value = time.monotonic() + seconds

    def enforce(self, process: Process) -> None:
        if not (self.is_over and process.leases.held):
            return
        if process.node.owns_process:  # a thread can't be stopped, and Celery would wait for it
            self._exit(process)
        else:
            process.hand_back()

    def _exit(self, process: Process) -> None:
        # Steps that stop when they are handed back would let Celery close the channel while it is in use here.
        with self.worker.consumer.closing if self.worker else nullcontext():
            if not process.leases.held:
                return
            with suppress(Unavailable):  # then their leases run out
                process.hand_back()
                fleet.leave(process.ledger, process.presence)
            log.warning("The drain is over. Unfinished steps were handed back.")
            process.instruments.flush()
            if self.worker:
                self._return_messages()
            os._exit((self.worker and self.worker.exitcode) or 0)

    def _return_messages(self) -> None:
        """Or a submit among them would wait out the visibility timeout."""
        consumer = self.worker.consumer
        if not isinstance(self.worker.pool, Solo):  # whose consumer is inside the step, and so pops nothing
            consumer.stopped.wait(_LAST_POP_SECONDS)
        try:
            consumer.task_consumer.channel.qos.restore_unacked()
        except Exception as error:
            log.warning("Unfinished tasks couldn't be put back on their queues: %s", error)
