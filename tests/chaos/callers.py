"""A caller of one run, who reads all of its events and approves whatever it asks."""

import time
from contextlib import suppress
from dataclasses import dataclass

from agent_core import RunEvent, RunResponse
from agent_core.errors import Conflict
from agent_workers.errors import Unavailable
from tests.chaos import workload


@dataclass
class Caller:
    name: str
    plan: str
    stream: bool = False
    session_id: str | None = None
    text: str = ""
    """As the events have told it."""
    resets: int = 0
    last_id: str | None = None
    response: RunResponse | None = None
    error: Exception | None = None

    @property
    def done(self):
        return bool(self.response or self.error)

    def call(self, client):
        try:
            self.response = self._see_through(client)
        except Exception as error:
            self.error = error

    def _see_through(self, client):
        options = {"run_id": self.name, "stream": self.stream, "session_id": self.session_id}
        handle = _patiently(lambda: client.submit("leader", workload.message(self.name, self.plan), **options))
        while True:
            _patiently(lambda: self._read(handle))
            response = _patiently(lambda: handle.result(0))
            if not response.is_paused:
                return response
            _answer(handle, workload.confirmed(response))

    def _read(self, handle):
        for event in handle.events(self.last_id):
            self.last_id = event.id
            if event.event is RunEvent.run_response_content:
                self.text += event.content
            elif event.event is RunEvent.run_content_reset:
                self.text, self.resets = event.content or "", self.resets + 1


def _answer(handle, answers):
    try:
        handle.resume(answers)
    except Unavailable:
        with suppress(Conflict):  # the first try may have got through as the database went down
            _patiently(lambda: handle.resume(answers))


def _patiently(action):
    deadline = time.monotonic() + 60
    while True:
        try:
            return action()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
