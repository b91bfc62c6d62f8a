"""Sessions that last as long as the agent does."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from itertools import islice

from agent_core.errors import UnknownRun
from agent_core.storage.base import IN_HISTORY, Storage
from agent_core.storage.session import AgentSession, SessionUpdate
from agent_core.values.response import RunResponse
from agent_core.values.snapshot import Snapshot


@dataclass
class _StoredSession:
    head: AgentSession
    leader_session_id: str | None
    runs: dict[str, SessionUpdate]


class InProcessStorage(Storage):
    holds_only_json = False

    def __init__(self) -> None:
        self._tenants: dict[str, dict[str, _StoredSession]] = {}
        self._lock = threading.Lock()

    @property
    def _sessions(self) -> dict[str, _StoredSession]:
        return self._tenants.setdefault(self.tenant, {})

    def get_all_session_ids(self, user_id: str | None = None, limit: int | None = None) -> list[str]:
        with self._lock:
            heads = (stored.head for stored in reversed(self._sessions.values()) if stored.leader_session_id is None)
            return list(islice((head.session_id for head in heads if user_id in (None, head.user_id)), limit))

    def delete_session(self, session_id: str) -> None:
        with self._lock:
            for key, stored in list(self._sessions.items()):
                if session_id in (key, stored.leader_session_id):
                    del self._sessions[key]

    def forget_runs(self) -> None:
        """Drops every session's runs and summaries, and keeps its state."""
        with self._lock:
            for stored in self._sessions.values():
                stored.head, stored.runs = stored.head.model_copy(update={"memory": {}}), {}

    def copy(self) -> InProcessStorage:
        """A store with the same sessions. Its pauses can't be continued, so that an approval is used only once."""
        copied = InProcessStorage()
        with self._lock:
            for session_id, stored in self._sessions.items():
                runs = {run_id: replace(update, snapshot=None) for run_id, update in stored.runs.items()}
                copied._sessions[session_id] = replace(stored, runs=runs)
        return copied

    def head(self, session_id: str) -> AgentSession | None:
        with self._lock:
            return stored.head if (stored := self._sessions.get(session_id)) else None

    def runs(self, session_id: str, history: int | None = None) -> list[RunResponse]:
        with self._lock:
            stored = self._sessions.get(session_id)
            newest_first = (update.run for update in reversed(stored.runs.values())) if stored else ()
            wanted = (run for run in newest_first if history is None or run.status in IN_HISTORY)
            return list(islice(wanted, history))[::-1]

    def save(self, update: SessionUpdate) -> None:
        session_id, run_id = update.run.session_id, update.run.run_id
        with self._lock:
            old = self._sessions.get(session_id)
            runs = old.runs if old else {}
            if run_id in runs and runs[run_id].revision >= update.revision:
                return
            # Store a copy: the caller's response shares these messages, and the caller may edit them.
            runs[run_id] = replace(update, run=update.run.model_copy(deep=True))
            head = update.applied_to(old.head if old else None)
            self._sessions.pop(session_id, None)  # inserting it again moves it to the end, as the latest
            self._sessions[session_id] = _StoredSession(head, update.leader_session_id, runs)

    def paused(self, session_id: str | None, run_id: str) -> Snapshot | None:
        with self._lock:
            for key, stored in self._sessions.items():
                if session_id in (None, key) and run_id in stored.runs:
                    return stored.runs[run_id].snapshot
        raise UnknownRun(f"No run {run_id!r} is known to this agent. To continue in another process, give it storage.")

    def take_pause(self, snapshot: Snapshot) -> bool:
        with self._lock:
            stored = self._sessions.get(snapshot.state.spec.session_id)
            update = stored.runs.get(snapshot.state.spec.run_id) if stored else None
            if update is None or update.snapshot is not snapshot:
                return False
            update.snapshot = None
            return True
