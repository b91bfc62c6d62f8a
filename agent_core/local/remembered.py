"""What an `Agent` remembers between its runs in one process."""

from __future__ import annotations

import copy
import threading
from dataclasses import dataclass, field
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.local.sessions import CurrentSession
from agent_core.storage.base import Storage
from agent_core.storage.in_process import InProcessStorage
from agent_core.values.request import StateChanges


class AgentLocals:
    """The part of an agent that its runs change."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held while `session` or `state` changes."""
        self.storage = InProcessStorage()
        self.session = CurrentSession()
        self.state = ShownState()

    def copy(self) -> AgentLocals:
        copied = AgentLocals()
        copied.storage = self.storage.copy()
        copied.session, copied.state = copy.deepcopy((self.session, self.state))
        return copied


@dataclass(kw_only=True, eq=False, repr=False)
class LocalAgent(Definition):
    """An agent's parameters, and what it remembers. `Agent` adds the methods."""

    _local: AgentLocals = field(default_factory=AgentLocals, init=False)

    @property
    def _session_store(self) -> Storage:
        return self.storage or self._local.storage

    def _show_sessions_to_memory(self) -> None:
        """Lets `memory.runs` and `memory.summaries` work before the first run."""
        if self.memory:
            self.memory.read_sessions_from(self._session_store)

    def _initial_state(self) -> dict[str, Any] | None:
        return self._local.state.initial(self)

    def _forget_runs(self) -> None:
        super()._forget_runs()
        self._local = AgentLocals()


class ShownState:
    """Manages `agent.session_state`, which has two meanings.

    Before the first run it is the initial state for new sessions. After a run it shows that run's state, and the
    program may edit it for the session's next run.
    """

    def __init__(self) -> None:
        self._initial: dict[str, Any] | None = None
        self._session_id: str | None = None
        self._shown: dict[str, Any] = {}

    def initial(self, agent: Definition) -> dict[str, Any] | None:
        """The state that a new session starts from.

        If the program has replaced `session_state`, it is the new value.
        """
        # Every state that a run leaves has the key "current_session_id". A dict that the program wrote doesn't.
        shows_a_run = self._session_id is not None and "current_session_id" in (agent.session_state or ())
        return self._initial if shows_a_run else agent.session_state

    def show(self, agent: Definition, session_id: str, state: dict[str, Any]) -> None:
        self._initial = self.initial(agent)
        self._session_id, self._shown = session_id, state | {"current_session_id": session_id}
        agent.session_state = copy.deepcopy(self._shown)

    def reset(self, agent: Definition, session_id: str | None = None) -> None:
        """Shows the initial state again. With `session_id`, only if the state that is shown is that session's."""
        if session_id in (None, self._session_id):
            agent.session_state, self._session_id = self.initial(agent), None

    def take_edits(self, agent: Definition, session_id: str) -> StateChanges | None:
        """The program's edits to `agent.session_state` since the latest run, if that run was in this session."""
        if session_id != self._session_id:
            return None
        before, self._shown = self._shown, copy.deepcopy(agent.session_state or {})
        return StateChanges.between(before, self._shown)
