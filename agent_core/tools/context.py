"""What a tool may know about the call that it serves, and how it makes steps and waits."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, ParamSpec, Unpack

from agent_core.support.concurrency import Abort
from agent_core.support.ids import derived_id
from agent_core.tools.child_runs import ChildOptions, run_children
from agent_core.tools.entry import Entry
from agent_core.tools.host import Runnable
from agent_core.tools.steps import Steps
from agent_core.values.executions import ToolExecution
from agent_core.values.options import check_name
from agent_core.values.response import RunResponse
from agent_core.values.shape import clean
from agent_core.values.state import Wait
from agent_core.values.waits import Duration, seconds_in

P = ParamSpec("P")

NEEDS_WORKERS = "A wait for a signal needs workers. Submit the run to a fleet, or use agent_workers.testing.embedded."


class Injected:
    """A tool parameter annotated with a subclass is filled by the runtime and hidden from the model."""


class _Key:
    """The field `idempotency_key`. Each step has one of its own, even while several steps run at once."""

    def __get__(self, context: ToolContext | None, owner: type | None = None) -> str:
        if context is None:
            return ""
        key: str = vars(context)["idempotency_key"]
        return derived_id(key, step) if (step := context._entry.current_step) else key

    def __set__(self, context: ToolContext, key: str) -> None:
        vars(context)["idempotency_key"] = key


@dataclass(kw_only=True)
class ToolContext(Injected):
    """Annotate a tool's parameter with this. Unlike an `agent` parameter, it lets calls run in parallel."""

    run_id: str = ""
    """The run that made the call."""
    root_run_id: str = ""
    """The run at the top of its team."""
    tenant: str = ""
    """Empty unless the run was submitted for a tenant."""
    session_id: str = ""
    """The run's session."""
    user_id: str | None = None
    """The run's user."""
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    """The agent's context and the run's, with their functions resolved."""
    attempt: int = 1
    """Starts at 1. Goes up with each retry, and each time that a lost worker makes the call run again."""
    idempotency_key: _Key = _Key()
    """The same on every attempt of this call, or of the step that reads it. Pass it to the service that is called."""
    _abort: Abort = field(default_factory=Abort, repr=False)
    _report: Callable[[str], None] | None = field(default=None, repr=False)
    _entry: Entry = field(default_factory=Entry, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._steps = Steps(self._entry)

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted, for any reason."""
        return self._abort.is_set

    def progress(self, text: str) -> None:
        """Sends a `ToolCallProgress` event to the caller."""
        if self._report and not self.cancelled:
            self._report(text)

    def step(self, name: str, function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the function once, and stores its result as JSON. If it raises, this raises `StepFailed`."""
        return self._steps.run(name, partial(function, *args, **kwargs))

    async def astep(self, name: str, function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Like `step`, for async tools. Steps with distinct names may be gathered."""
        return await self._steps.arun(name, partial(function, *args, **kwargs))

    def sleep(self, seconds: Duration | datetime, *, name: str | None = None) -> None:
        """Waits for that long, or until that time. A `datetime` without a zone is in the machine's."""
        name = self._entry.name_wait("sleep", name)
        if not self._entry.recall(name, ""):
            raise self._entry.suspended(Wait(kind="sleep", name=name, until=self._deadline("A sleep", seconds)))

    def wait_for(self, key: str, timeout: Duration | None = None, *, name: str | None = None) -> Any:
        """Gives the value of the signal with this key, or raises `TimeoutError`."""
        check_name("A signal's key", key)
        name = self._entry.name_wait(f"signal:{key}", name)
        if (memo := self._entry.recall(name, key)) is None:
            if not self._entry.host.has_signals:
                raise RuntimeError(NEEDS_WORKERS)
            until = None if timeout is None else self._deadline("timeout", timeout)
            raise self._entry.suspended(Wait(kind="signal", name=name, about=key, until=until))
        if memo.error:
            raise TimeoutError(memo.error)
        return copy.deepcopy(memo.value)

    def confirm(self, question: str, expires_after: Duration | None = None, *, name: str | None = None) -> bool:
        """Pauses the run until a person approves or declines. A question that expires counts as declined."""
        name, question = self._entry.name_wait("confirm", name), clean(str(question))
        if memo := self._entry.recall(name, question):
            return bool(memo.value)
        self._entry.limits.check_value("the question", question)
        asked = ToolExecution(
            tool_call_id=derived_id(self.run_id, self._entry.call_id, name),
            tool_name="confirm",
            tool_args={"question": question},
            requires_confirmation=True,
            question=question,
            expires_at=None if expires_after is None else self._deadline("expires_after", expires_after),
        )
        raise self._entry.suspended(Wait(kind="confirm", name=name, about=question, question=asked))

    def run(
        self, agent: Runnable | str, message: Any = None, *, name: str | None = None, **options: Unpack[ChildOptions]
    ) -> RunResponse:
        """Runs an agent or workflow as a child, in a new session. A failed child has its error as its `content`."""
        [response] = run_children(self._entry, self._entry.name_wait("run", name), agent, [message], 1, options)
        return response

    def map(
        self,
        agent: Runnable | str,
        messages: Iterable[Any],
        concurrency: int = 10,
        *,
        name: str | None = None,
        **options: Unpack[ChildOptions],
    ) -> list[RunResponse]:
        """Like `run` for each message, with at most `concurrency` under way at a time. The responses are in order."""
        if isinstance(messages, str | bytes | dict):
            raise TypeError("map takes a list of messages, not one.")
        items = list(messages)  # first, since a generator may make steps
        return run_children(self._entry, self._entry.name_wait("map", name), agent, items, concurrency, options)

    def _deadline(self, what: str, when: Duration | datetime) -> float:
        if not isinstance(when, datetime):
            return self._entry.host.now() + seconds_in(what, when)
        seconds_in(what, max(0, when.timestamp() - self._entry.host.now()))
        return when.timestamp()


def retries_so_far(context: ToolContext) -> int:
    """Unlike `attempt`, this doesn't count lost workers, so it is the same on every entry between two retries."""
    return context._entry.retries
