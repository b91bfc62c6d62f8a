"""Carries the parts of a task from where it runs to its `StepRequest`, which tells Flower of them.

Only a worker's main process sends events, so that they stay in order and in batches. On prefork the children reach it
through a socket. Celery's `Task.send_event` would make a step wait for Redis, and overtake the task's earlier events.
"""

from __future__ import annotations

import itertools
import json
import socket
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from celery import Celery, bootsteps

from agent_workers.celery_app.requests import StepRequest
from agent_workers.worker.endings import HANDED_BACK, Ending
from agent_workers.worker.trail import Part

_LARGEST_PART = 65536


class Relay:
    def __init__(self) -> None:
        self._requests: WeakValueDictionary[int, StepRequest] = WeakValueDictionary()
        self._tickets = itertools.count()
        self.inbox: socket.socket | None = None
        self._outlet: socket.socket | None = None

    @property
    def requests(self) -> list[StepRequest]:
        # `valuerefs` is a copy, so another thread may add a request meanwhile.
        return [request for reference in self._requests.valuerefs() if (request := reference())]

    def open_socket(self) -> None:
        """Call it on prefork, before the first fork."""
        self.inbox, self._outlet = socket.socketpair(type=socket.SOCK_DGRAM)

    def add(self, request: StepRequest) -> int:
        """Returns the request's ticket. Its id won't do, since a message that is delivered twice has two requests."""
        self._requests[ticket := next(self._tickets)] = request
        return ticket

    def send(self, ticket: int, part: Part) -> None:
        if self._outlet:
            with suppress(OSError):  # a full socket costs Flower an event, and must not hold up the step
                self._outlet.send(json.dumps([ticket, vars(part)]).encode(), socket.MSG_DONTWAIT)
        else:
            self._deliver(ticket, part)

    def receive(self) -> None:
        """Delivers all that the children have sent so far."""
        with suppress(BlockingIOError):
            while self.inbox:
                ticket, fields = json.loads(self.inbox.recv(_LARGEST_PART, socket.MSG_DONTWAIT))
                ending = fields.pop("ending")
                self._deliver(ticket, Part(**fields, ending=ending and Ending(*ending)))

    def finish(self, consumer: Any) -> None:
        """Sends a stopping worker's last events, or Flower would show its tasks as started for ever.

        Celery sends its batches from the consumer's loop, which stops when the drain begins.
        """
        self.receive()
        for request in self.requests:
            request.end(HANDED_BACK)
        if consumer.event_dispatcher:
            consumer.event_dispatcher.flush(errors=False)

    def _deliver(self, ticket: int, part: Part) -> None:
        if request := self._requests.get(ticket):
            request.show(part)


def attach(app: Celery, relay: Relay) -> None:
    class Relaying(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery starts this bootstep again after each reconnection, and shuts it down once the pool has drained."""

        requires = ("celery.worker.consumer.events:Events",)

        def start(self, consumer: Any) -> None:
            if relay.inbox and consumer.hub:
                consumer.hub.add_reader(relay.inbox, relay.receive)

        def shutdown(self, consumer: Any) -> None:
            relay.finish(consumer)

    app.steps["consumer"].add(Relaying)
