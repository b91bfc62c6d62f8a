"""The interface of a session store."""

from __future__ import annotations

from abc import ABC, abstractmethod

from agent_core.storage.session import AgentSession, SessionUpdate
from agent_core.storage.tenancy import Tenanted
from agent_core.values.response import RunResponse, RunStatus
from agent_core.values.snapshot import Snapshot

IN_HISTORY = (RunStatus.completed, RunStatus.paused)


class Storage(Tenanted, ABC):
    holds_only_json = True

    def read(self, session_id: str, user_id: str | None = None) -> AgentSession | None:
        """The session with all its runs. None if it doesn't exist, or isn't this user's."""
        session = self.head(session_id)
        if session is None or user_id not in (None, session.user_id):
            return None
        return session.model_copy(update={"memory": session.memory | {"runs": self._run_dicts(session_id)}})

    def get_all_sessions(self, user_id: str | None = None, entity_id: str | None = None) -> list[AgentSession]:
        """The sessions with their runs. With `entity_id`, those that the agent of that id ran last."""
        sessions = filter(None, map(self.read, self.get_all_session_ids(user_id)))
        return [session for session in sessions if entity_id in (None, session.agent_id)]

    def _require_usable(self) -> None:
        """Raises if the store's tables are refused. A run that has no session to read calls it before it starts."""

    def _run_dicts(self, session_id: str) -> list[dict[str, object]]:
        return [run.to_dict() for run in self.runs(session_id)]

    @abstractmethod
    def get_all_session_ids(self, user_id: str | None = None, limit: int | None = None) -> list[str]:
        """The ids of the top-level sessions, most recently used first."""

    @abstractmethod
    def delete_session(self, session_id: str) -> None:
        """Deletes the session with its runs, its media and its team members' sessions."""

    @abstractmethod
    def head(self, session_id: str) -> AgentSession | None:
        """The session without its runs."""

    @abstractmethod
    def runs(self, session_id: str, history: int | None = None) -> list[RunResponse]:
        """The session's runs, oldest first. With `history`, only that many of the latest that completed or paused."""

    @abstractmethod
    def save(self, update: SessionUpdate) -> None: ...

    @abstractmethod
    def paused(self, session_id: str | None, run_id: str) -> Snapshot | None:
        """The snapshot of a paused run, or None if it can't be continued. Raises `UnknownRun` if it isn't stored."""

    @abstractmethod
    def take_pause(self, snapshot: Snapshot) -> bool:
        """Takes a paused run, in order to continue it. If two callers try at once, one gets False."""
