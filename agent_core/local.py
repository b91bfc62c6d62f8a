"""What an `Agent` remembers between its runs in one process."""

from __future__ import annotations

import copy
import threading
from typing import TYPE_CHECKING, Any

from agent_core.ids import new_id
from agent_core.memory.memory import Memory
from agent_core.run.request import StateChanges
from agent_core.storage.in_process import InProcessStorage

if TYPE_CHECKING:
    from agent_core.agent import Agent


class Local:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.storage = InProcessStorage()
        self.memory = Memory()
        self._initial: dict[str, Any] | None = None
        self._shown: tuple[str, dict[str, Any]] | None = None
        self._given_session: str | None = None
        self._holder: tuple[str | None, str] | None = None
        self._left_by: dict[str, str] = {}

    def initial_state(self, agent: Agent) -> dict[str, Any] | None:
        """What a new session starts from. After a run, `agent.session_state` shows that run's instead."""
        return self._initial if self._shown else agent.session_state

    def show_state(self, agent: Agent, session_id: str, state: dict[str, Any]) -> None:
        with self.lock:
            self._initial = self.initial_state(agent)
            self._shown, agent.session_state = (session_id, state), copy.deepcopy(state)

    def take_edits(self, agent: Agent, session_id: str) -> StateChanges | None:
        """What the program did to `agent.session_state` since this session's run was shown there."""
        if self._shown is None or self._shown[0] != session_id:
            return None
        before, after = self._shown[1], copy.deepcopy(agent.session_state or {})
        self._shown = session_id, after
        return StateChanges.between(before, after)

    def session_of(self, agent: Agent, user_id: str | None) -> str | None:
        """The session of a run that names none: the current one, unless another user's run made it current."""
        if self._holder is None or user_id is None:
            return agent.session_id
        user, session_id = self._holder
        if session_id != agent.session_id or session_id == self._given_session or user in (None, user_id):
            return agent.session_id
        return self._left_by.get(user_id)

    def enter_session(self, agent: Agent, session_id: str | None, user_id: str | None) -> str:
        if self._holder is None or self._holder[1] != agent.session_id:
            self._given_session = agent.session_id  # the program set it, so it is for whoever comes
        chosen = session_id or self.session_of(agent, user_id) or new_id()
        if self._holder and (user := self._holder[0]):
            if session_id is None and chosen != self._holder[1]:
                self._left_by[user] = self._holder[1]
            elif chosen == self._holder[1]:
                user_id = user_id or user
        agent.session_id, self._holder = chosen, (user_id, chosen)
        return chosen
