"""Our tasks as Celery's main process sees them. These classes decide what it logs and tells Flower about a task.

A custom `Request` is a documented hook, but `info`, `terminate`, `send_event`, `eventer` and `celery.worker.state`
aren't part of it. Nothing else can change what Flower shows. `tests/libraries/test_celery.py` fails when a release
changes one.
"""

from __future__ import annotations

from typing import Any

from celery.exceptions import WorkerLostError
from celery.worker import state
from celery.worker.request import Request

from agent_workers.worker.endings import DONE, HANDED_BACK, PROCESS_LOST, Ending
from agent_workers.worker.trail import Part

SUBMIT_TASK = "agent_workers.submit"
SIGNAL_TASK = "agent_workers.signal"
TASK_ENDED = "agent_workers.task_ended"

_STAGES, _ENDED = {"task-received": 1, "task-started": 2}, 3


class RedactedRequest(Request):  # type: ignore[misc]
    """Shows the run's id in place of the task's arguments."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._shown_id, self._stage = self.id, 0

    def info(self, safe: bool = False) -> Any:
        return super().info(safe=True)

    def terminate(self, pool: Any, signal: str | None = None) -> None:
        """Only reports the task as revoked. Revoking cancels the run, which stops the step, so no process is killed."""
        self.send_event("task-revoked", terminated=True, signum=None, expired=False)

    def on_failure(self, exc_info: Any, *args: Any, **options: Any) -> Any:
        """Reports a retry if a prefork child exited at the end of a drain.

        The child released its step first, so nothing has failed.
        """
        drained = self.task.drain.has_begun and exc_info.type is WorkerLostError
        if not drained or self.task.reject_on_worker_lost:
            return super().on_failure(exc_info, *args, **options)
        state.task_ready(self)
        self.send_event("task-retried", exception=HANDED_BACK.reason, traceback=None)
        return self.acknowledge()

    def send_event(self, type: str, **fields: Any) -> None:
        """Sends only events that move the task forward, and shows a revoked task as revoked however it ends."""
        stage = _STAGES.get(type, _ENDED)
        if stage <= self._stage:
            return
        if stage == _ENDED and type != "task-revoked" and self._shown_id in state.revoked:
            type, fields = "task-revoked", {"terminated": False, "signum": None, "expired": False}
        self._stage = stage
        if self.eventer and self.task.send_events:
            self.eventer.send(type, uuid=self._shown_id, **fields)


class StepRequest(RedactedRequest):
    """Shows each part of a step's task as a task. Celery's own ending counts only for a part that was given none."""

    has_parts = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.request_dict["ticket"] = self.task.relay.add(self)

    def show(self, part: Part) -> None:
        self.has_parts = True
        if part.task_id != self._shown_id:
            self._shown_id, self._stage = part.task_id, 0
            alike = {"args": self.argsrepr, "kwargs": self.kwargsrepr, "root_id": self.root_id}
            super().send_event("task-received", name=part.name, parent_id=part.parent_id, retries=part.retries, **alike)
        super().send_event("task-started")  # on prefork, a part may come before the pool says that the task has begun
        if part.ending:
            runtime = {"runtime": part.seconds} if part.ending == DONE else {}
            self.end(part.ending, name=part.name or self.name, **runtime)

    def end(self, ending: Ending, **fields: Any) -> None:
        """Ends the part that is shown as started, if there is one. Flower takes any `task-` event for a state."""
        if self._stage:
            fields["exception" if ending.state in ("failed", "retried") else "result"] = ending.reason
            super().send_event(f"task-{ending.state}", **fields)

    def on_failure(self, exc_info: Any, *args: Any, **options: Any) -> Any:
        """Reports a retry if a prefork child has died, since the ledger still has its step."""
        self.task.relay.deliver()
        if exc_info.type is WorkerLostError and not self.task.drain.has_begun:
            self.end(PROCESS_LOST)
        return super().on_failure(exc_info, *args, **options)

    def send_event(self, type: str, **fields: Any) -> None:
        self.task.relay.deliver()  # or the task's end could overtake its last parts
        super().send_event(type, **fields)


class ProducersRequest(RedactedRequest):
    """Hides the arguments of a task that users send.

    A plain Celery producer copies them, prompt included, into headers that Flower shows.
    """

    def __init__(self, message: Any, *args: Any, headers: dict[str, Any] | None = None, **options: Any) -> None:
        headers = message.headers if headers is None else headers
        shown = {"argsrepr": "()", "kwargsrepr": repr(self._shown_keywords(headers["id"]))}
        super().__init__(message, *args, headers=headers | shown, **options)

    def _shown_keywords(self, task_id: str) -> dict[str, str]:
        return {}

    def send_event(self, type: str, **fields: Any) -> None:
        if "exception" in fields:  # keep only the type, since the message may quote an argument
            fields = {"exception": fields["exception"].partition("(")[0], "traceback": None}
        super().send_event(type, **fields)


class SubmitRequest(ProducersRequest):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # The task's name becomes a Prometheus label, so it may include only the name of an agent that exists.
        named = (self.kwargs.get("agent") if isinstance(self.kwargs, dict) else None, *(self.args or ())[:1])
        known = (name for name in named if isinstance(name, str) and self.task.has_agent(name))
        self.name = next((f"{name}.submit" for name in known), SUBMIT_TASK)
        self.request_dict["shadow"] = self.name

    @property
    def root_id(self) -> str:
        """Shows the task's own run as its root. In a chain, Celery's root is the first task, which is another run's."""
        return str(self.id)

    def _shown_keywords(self, task_id: str) -> dict[str, str]:
        return {"run_id": task_id}


def is_submit_in_progress(task_id: str) -> bool:
    """Whether this worker has received a submit with this id, and hasn't finished it."""
    return isinstance(state.requests.get(task_id), SubmitRequest)
