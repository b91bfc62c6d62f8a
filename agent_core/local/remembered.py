"""What an `Agent` remembers between its runs in one process."""

from __future__ import annotations

import copy
import threading
from dataclasses import dataclass, field
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.storage.in_process import InProcessStorage
from agent_core.support.ids import new_id
from agent_core.values.request import StateChanges


class Local:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held while `session` or `state` changes."""
        self.storage = InProcessStorage()
        self.session = CurrentSession()
        self.state = ShownState()


@dataclass(kw_only=True, eq=False, repr=False)
class LocalAgent(Definition):
    """An agent's parameters, and what it remembers. `Agent` adds the methods."""

    _local: Local = field(default_factory=lambda: Local(), init=False)

    def _initial_state(self) -> dict[str, Any] | None:
        return self._local.state.initial(self)

    def _forget_runs(self) -> None:
        super()._forget_runs()
        self._local = Local()


class CurrentSession:
    """`agent.session_id`, which a run that names no session goes on with, unless it is another user's."""

    def __init__(self) -> None:
        self._entered: str | None = None
        self._user: str | None = None
        """Whose run made `_entered` current."""
        self._shared: str | None = None
        """The session that the program itself set, which is for whoever comes."""
        self._of_user: dict[str, str] = {}

    def of(self, agent: Definition, user_id: str | None) -> str | None:
        made_current_by_a_run = agent.session_id == self._entered and agent.session_id != self._shared
        if made_current_by_a_run and user_id and self._user not in (None, user_id):
            return self._of_user.get(user_id)
        return agent.session_id

    def enter(self, agent: Definition, session_id: str | None, user_id: str | None) -> str:
        if agent.session_id != self._entered:
            self._shared = agent.session_id
        chosen = session_id or self.of(agent, user_id) or new_id()
        if user_id and not session_id:
            self._of_user[user_id] = chosen
        if user_id or chosen != self._entered:
            self._user = user_id
        agent.session_id = self._entered = chosen
        return chosen


class ShownState:
    """`agent.session_state`: the initial state at first, and after a run that run's, which the program may edit."""

    def __init__(self) -> None:
        self._initial: dict[str, Any] | None = None
        self._session_id: str | None = None
        self._shown: dict[str, Any] = {}

    def initial(self, agent: Definition) -> dict[str, Any] | None:
        """What a new session starts from. A run's state names its session; one that the program wrote anew doesn't."""
        shows_a_run = self._session_id is not None and "current_session_id" in (agent.session_state or ())
        return self._initial if shows_a_run else agent.session_state

    def show(self, agent: Definition, session_id: str, state: dict[str, Any]) -> None:
        self._initial = self.initial(agent)
        self._session_id, self._shown = session_id, state | {"current_session_id": session_id}
        agent.session_state = copy.deepcopy(self._shown)

    def take_edits(self, agent: Definition, session_id: str) -> StateChanges | None:
        """What the program has changed since a run of this session was shown."""
        if session_id != self._session_id:
            return None
        before, self._shown = self._shown, copy.deepcopy(agent.session_state or {})
        return StateChanges.between(before, self._shown)
