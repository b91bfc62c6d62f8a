"""A stored session, and what one run adds to it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agent_core.values.exact import Exact, UserData
from agent_core.values.memories import DEFAULT_USER, SessionSummary
from agent_core.values.request import StateChanges
from agent_core.values.response import RunResponse
from agent_core.values.snapshot import Snapshot


class AgentSession(Exact):
    session_id: str
    user_id: str | None = None
    agent_id: str | None = None
    agent_data: UserData | None = None
    user_data: UserData | None = None
    extra_data: UserData | None = None
    session_data: UserData = {}
    """`session_name`, `session_state` and `team_data`."""
    memory: dict[str, Any] = {}
    """`runs`, oldest first, and `summaries` by user."""
    created_at: int = 0
    updated_at: int = 0

    @property
    def state(self) -> dict[str, Any]:
        return dict(self.session_data.get("session_state") or {})

    def summary(self, user_id: str | None) -> SessionSummary | None:
        stored = self.memory.get("summaries", {}).get(user_id or DEFAULT_USER)
        return SessionSummary.from_dict(stored) if stored else None


@dataclass(kw_only=True)
class SessionUpdate:
    run: RunResponse
    owner: str | None = None
    """The user to whom a new session belongs if its run names none."""
    revision: int
    """Goes up each time that the run is stored, as after each pause. A store ignores a revision that isn't newer."""
    is_current: Callable[[], bool] | None = None
    """Asks the ledger whether this update is still valid.

    If so, it replaces even a later revision, because that revision came from commits that the ledger has lost.
    """
    snapshot: Snapshot | None
    leader_session_id: str | None
    """For a member's or a child's session, the top-level session. It is deleted with that one, and isn't listed."""
    agent_data: dict[str, Any]
    user_data: dict[str, Any] | None
    extra_data: dict[str, Any] | None
    session_name: str | None
    team_data: dict[str, Any] | None
    changes: StateChanges
    summary: SessionSummary | None
    initial_state: dict[str, Any] = field(default_factory=dict)
    """Sets only the keys that the session lacks, so that it never overwrites what an overlapping run has stored."""

    def applied_to(self, stored: AgentSession | None) -> AgentSession:
        """The session after this update, without its runs, which each store keeps separately."""
        now = int(time.time())
        old = stored or AgentSession(session_id=self.run.session_id, created_at=now)
        summaries = {self.run.user_id or DEFAULT_USER: self.summary.to_dict()} if self.summary else {}
        return AgentSession(
            session_id=old.session_id,
            user_id=old.user_id or self.run.user_id or self.owner,
            agent_id=self.run.agent_id,
            agent_data=_merged(old.agent_data, self.agent_data),
            user_data=_merged(old.user_data, self.user_data),
            extra_data=_merged(old.extra_data, self.extra_data),
            session_data={
                "session_name": self.session_name or old.session_data.get("session_name"),
                "session_state": self.changes.applied_to(self.initial_state | old.state),
                "team_data": _merged(old.session_data.get("team_data"), self.team_data),
            },
            memory={"summaries": old.memory.get("summaries", {}) | summaries},
            created_at=old.created_at,
            updated_at=now,
        )


def _merged(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any] | None:
    return ((old or {}) | (new or {})) or None
