"""What a driver lends to the performing of one effect."""

from __future__ import annotations

import asyncio
import copy
import inspect
import operator
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.memory.memory import Memory
from agent_core.perform.views import own_copy
from agent_core.run.children import team_data
from agent_core.run.transcript import Transcript
from agent_core.storage.base import Storage
from agent_core.support.concurrency import Abort, Watch, in_thread, on_loop
from agent_core.support.forks import Fence
from agent_core.tools.context import Injected
from agent_core.tools.signature import declared
from agent_core.values.events import RunResponseEvent
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.request import StateChanges
from agent_core.values.response import References
from agent_core.values.shape import clean, require_json
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState


@dataclass(kw_only=True)
class Scope(Injected):
    agent: Definition
    """Bound, and only read."""
    state: RunState
    """Only read: the machine alone changes it."""
    transcript: Callable[[], Transcript]
    emit: Callable[[RunResponseEvent], None]
    """For what can't wait for the outcome: tokens and progress. It is called from any thread, and must not block."""
    abort: Abort = field(default_factory=Abort)
    limits: Limits = field(default_factory=lambda: DEFAULT_LIMITS)
    loop: asyncio.AbstractEventLoop | None = None
    """Where the user's coroutines run. Unset: the process's shared loop."""
    in_thread: Callable[[Callable[[], Any]], Future[Any]] = field(default_factory=lambda: in_thread)
    """Starts user code in a thread that may be abandoned. A worker keeps count of those."""
    watch: Watch = field(default_factory=lambda: operator.call)
    """Lets a worker count the threads that a coroutine asks for, too."""
    private_sessions: bool = False
    """Refuses a session that is stored as another user's."""
    repeats: int = 0
    """How often this effect was begun before, on workers that were lost."""
    is_current: Callable[[], bool] | None = None
    """Asks the ledger whether the effect is still this worker's to perform."""
    will_retry: Callable[[BaseException], bool] | None = None
    """Whether the driver would perform the effect again if it failed with this error."""
    resolved: dict[str, Any] = field(default_factory=dict)
    """What the context's functions gave for this run, in this process."""
    snapshot: Callable[[], Snapshot] | None = None
    """Set where the session, not a ledger, has to keep a paused run."""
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

    def wait(self, value: Any) -> Any:
        """An awaitable's result, and any other value as it is."""
        if not inspect.isawaitable(value):
            return value
        future = on_loop(value, self.loop, self.watch)
        self.abort.then(future.cancel)
        return future.result()

    def call(self, function: Callable[..., Any], **offered: Any) -> Any:
        """Calls a user's function, sync or async, with those of the arguments that it declares."""
        with Fence():
            result = function(**declared(function, **offered))
        return self.wait(result)

    def view(
        self, session_state: dict[str, Any] | None = None, stored_extra: dict[str, Any] | None = None
    ) -> Definition:
        """The `agent` that user code receives: its own copy, which shows this run and no other."""
        view, spec = own_copy(self.agent), self.state.spec
        view._forget_runs()
        view.run_id, view.session_id, view.user_id = spec.run_id, spec.session_id, spec.user_id
        view.session_state = copy.deepcopy(self.state.session_state if session_state is None else session_state)
        view.team_data = copy.deepcopy(team_data(view.team_data, self.state))
        if stored_extra := stored_extra or self.state.extra_data:
            view.extra_data = copy.deepcopy(stored_extra) | (view.extra_data or {})
        given, own = spec.context or {}, self.agent.context or {}
        # The built-in reasoner is given what its parent's functions gave, so they aren't called once more.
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
        if self.storage.holds_only_json:
            self.require_storable("session_state", changes.values)
            changes.values = clean(changes.values)
        return changes

    def require_storable(self, name: str, values: dict[str, Any] | None) -> None:
        if values and self.storage.holds_only_json:
            self.limits.check_depth(name, values)
            require_json(name, values)
