"""`Scope`: everything that a driver supplies for performing one effect."""

from __future__ import annotations

import asyncio
import copy
import inspect
import operator
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from agent_core.definition.fields import Definition
from agent_core.memory.memory import Memory
from agent_core.perform.agent_copy import private_copy
from agent_core.run.children import team_data
from agent_core.run.conversation import Conversation
from agent_core.run.transcript import Transcript
from agent_core.storage.base import Storage
from agent_core.support.concurrency import Abort, ThreadWrapper, in_thread, on_loop
from agent_core.support.forks import ForkGuard
from agent_core.tools.callables import declared
from agent_core.tools.context import Injected
from agent_core.tools.entry import Entry
from agent_core.tools.host import Host
from agent_core.tools.results import ToolResult
from agent_core.values.events import RunResponseEvent
from agent_core.values.exact import require_storable
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.records import Record
from agent_core.values.request import StateChanges
from agent_core.values.response import References
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState


class PartReader(Protocol):
    def conversation(self) -> Conversation: ...

    def records_with(self, text: str) -> list[Record]: ...


@dataclass(kw_only=True)
class Scope(Injected):
    agent: Definition
    """The agent with its stores bound to it. Read-only."""
    state: RunState
    """Read-only: only the machine changes the state."""
    transcript: Callable[[], Transcript]
    """The whole transcript. On workers it may have to be read from the ledger, so ask only when all of it is needed."""
    reader: PartReader | None = None
    """A cheaper way to get parts of the transcript, if the driver has one."""
    emit: Callable[[RunResponseEvent], None]
    """Sends an event before the outcome is ready: tokens and progress. Any thread may call it; it must not block."""
    host: Host = field(default_factory=Host)
    abort: Abort = field(default_factory=Abort)
    limits: Limits = field(default_factory=lambda: DEFAULT_LIMITS)
    loop: asyncio.AbstractEventLoop | None = None
    """Where the user's coroutines run. Unset: the process's shared loop."""
    in_thread: Callable[[Callable[[], Any]], Future[Any]] = field(default_factory=lambda: in_thread)
    """Starts user code in a thread that may be abandoned. A worker replaces this, to count such threads."""
    wrap_thread: ThreadWrapper = field(default_factory=lambda: operator.call)
    """Wraps the work that a coroutine hands to a thread, so that a worker can count those threads too."""
    watch_tool: Callable[[Callable[[], ToolResult], Entry], ToolResult] = field(default=lambda call, entry: call())
    """Wraps a tool and its hooks in their own thread, so that a worker learns of a result that comes too late."""
    private_sessions: bool = False
    """True: refuse a session that belongs to another user."""
    repeats: int = 0
    """How many times this effect was started before, on workers that were then lost."""
    has_mail: bool = False
    """Messages have been sent into the run that its state doesn't have yet."""
    is_current: Callable[[], bool] | None = None
    """Asks the ledger whether this worker's claim on the step still holds."""
    will_retry: Callable[[BaseException], bool] | None = None
    """Whether the driver would perform the effect again if it failed with this error."""
    resolved: dict[str, Any] = field(default_factory=dict)
    """The results of the context's functions, cached for this run in this process."""
    snapshot: Callable[[], Snapshot] | None = None
    """Takes a snapshot of a paused run for the session to store. Unset on workers, where the ledger holds the run."""
    found: list[References] = field(default_factory=list)
    """The searches made during this effect."""

    @property
    def storage(self) -> Storage:
        assert self.agent.storage is not None
        return self.agent.storage

    @property
    def memory(self) -> Memory:
        assert self.agent.memory is not None
        return self.agent.memory

    def conversation(self) -> Conversation:
        return self.reader.conversation() if self.reader else self.transcript().conversation

    def records_with(self, text: str) -> list[Record]:
        """The records that hold this text, perhaps among others."""
        return self.reader.records_with(text) if self.reader else self.transcript().records

    def wait(self, value: Any) -> Any:
        """Blocks for an awaitable's result. Returns any other value unchanged."""
        return self.start(value).result() if inspect.isawaitable(value) else value

    def start(self, awaitable: Awaitable[Any]) -> Future[Any]:
        """Starts the awaitable on the loop. An abort cancels it."""
        future = on_loop(awaitable, self.loop, self.wrap_thread)
        self.abort.then(future.cancel)
        return future

    def call(self, function: Callable[..., Any], **offered: Any) -> Any:
        """Calls a user's function, sync or async, with the arguments in `offered` that it accepts."""
        with ForkGuard():
            result = function(**declared(function, **offered))
        return self.wait(result)

    def view(
        self, session_state: dict[str, Any] | None = None, stored_extra: dict[str, Any] | None = None
    ) -> Definition:
        """The `agent` that user code receives: a private copy that holds this run's ids, session state and context."""
        view, spec = private_copy(self.agent), self.state.spec
        view._forget_runs()
        view.run_id, view.session_id, view.user_id = spec.run_id, spec.session_id, spec.user_id
        view.markdown = view.markdown if spec.markdown is None else spec.markdown
        view.session_state = copy.deepcopy(self.state.session_state if session_state is None else session_state)
        view.team_data = copy.deepcopy(team_data(view.team_data, self.state))
        if stored_extra := stored_extra or self.state.extra_data:
            view.extra_data = copy.deepcopy(stored_extra) | (view.extra_data or {})
        given, own = spec.context or {}, self.agent.context or {}
        # For the built-in reasoner, the given context wins. It holds the results of the parent's context functions, so
        # those aren't called again.
        view.context = context = (own | given if spec.borrows_session else given | own) | self.state.context
        for key, value in context.items():
            if callable(value) and self.agent.resolve_context:
                if key not in self.resolved:
                    self.resolved[key] = self.call(value, agent=view)
                context[key] = self.resolved[key]
        return view

    def changes(self, before: dict[str, Any], view: Definition) -> StateChanges:
        """What user code did to the session state through `view`."""
        after = view.session_state or {}
        if odd := [key for key in after if not isinstance(key, str)]:
            raise TypeError(f"The keys of session_state must be text, and {odd[0]!r} isn't.")
        changes = StateChanges.between(before, after)
        self.require_storable("session_state", changes.values)
        return changes

    def require_storable(self, name: str, values: dict[str, Any] | None) -> None:
        if values and self.storage.holds_only_json:
            self.limits.check_depth(name, values)
            require_storable(name, values)
