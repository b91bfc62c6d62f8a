"""Carries the parts of a task from where it runs to its `StepRequest`, which tells Flower of them.

Sending an event may wait for Redis, and a task that holds a claim must not. So a task only leaves its parts here: in a
queue, or from a prefork child in a socket. The consumer's loop delivers them, and so does a task before its own events,
which keeps them in order.
"""

from __future__ import annotations

import itertools
import json
import socket
import threading
from collections import deque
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
        self._parts: deque[tuple[int, Part]] = deque()
        self._delivering = threading.Lock()
        self._consumer: Any = None
        self._inbox: socket.socket | None = None
        self._outlet: socket.socket | None = None

    @property
    def requests(self) -> list[StepRequest]:
        # `valuerefs` is a copy, so another thread may add a request meanwhile.
        return [request for reference in self._requests.valuerefs() if (request := reference())]

    def open_socket(self) -> None:
        """Call it on prefork, before the first fork."""
        self._inbox, self._outlet = socket.socketpair(type=socket.SOCK_DGRAM)

    def listen(self, consumer: Any) -> None:
        self._consumer = consumer
        if self._inbox and consumer.hub:
            consumer.hub.add_reader(self._inbox, self.deliver)

    def add(self, request: StepRequest) -> int:
        """Returns the request's ticket. Its id won't do, since a message that is delivered twice has two requests."""
        self._requests[ticket := next(self._tickets)] = request
        return ticket

    def send(self, ticket: int, part: Part) -> None:
        if self._outlet:
            with suppress(OSError):  # a full socket costs Flower an event, and must not hold up the step
                self._outlet.send(json.dumps([ticket, vars(part)]).encode(), socket.MSG_DONTWAIT)
        else:
            self._parts.append((ticket, part))
            self._consumer.call_soon(self.deliver)

    def deliver(self) -> None:
        """Gives the requests all the parts that have been sent so far."""
        with self._delivering:
            self._read_socket()
            while self._parts:
                ticket, part = self._parts.popleft()
                if request := self._requests.get(ticket):
                    request.show(part)

    def finish(self, consumer: Any) -> None:
        """Sends a stopping worker's last events, or Flower would show its tasks as started for ever.

        Celery sends its batches from the consumer's loop, which stops when the drain begins.
        """
        self.deliver()
        for request in self.requests:
            request.end(HANDED_BACK)
        if consumer.event_dispatcher:
            consumer.event_dispatcher.flush(errors=False)

    def _read_socket(self) -> None:
        with suppress(BlockingIOError):
            while self._inbox:
                ticket, fields = json.loads(self._inbox.recv(_LARGEST_PART, socket.MSG_DONTWAIT))
                ending = fields.pop("ending")
                self._parts.append((ticket, Part(**fields, ending=ending and Ending(*ending))))


def attach(app: Celery, relay: Relay) -> None:
    class Relaying(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery starts this bootstep again after each reconnection, and shuts it down once the pool has drained."""

        requires = ("celery.worker.consumer.events:Events",)

        def start(self, consumer: Any) -> None:
            relay.listen(consumer)

        def shutdown(self, consumer: Any) -> None:
            relay.finish(consumer)

    app.steps["consumer"].add(Relaying)
