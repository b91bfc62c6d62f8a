"""Chooses the session that a run belongs to, for both `Agent` and `RemoteAgent`."""

from __future__ import annotations

from typing import Protocol

from agent_core.errors import UnknownRun
from agent_core.support.ids import new_id
from agent_core.values.options import ContinueOptions

_ANONYMOUS = ""


class HasSession(Protocol):
    session_id: str | None


class CurrentSession:
    """Tracks an agent's current session. Callers must hold a lock.

    A run that is given no session continues `agent.session_id`, unless another user's run made that session current.
    """

    def __init__(self) -> None:
        self._entered: str | None = None
        """The session of the latest run. If `agent.session_id` differs, the program has set it since."""
        self._user: str | None = None
        """The user whose run made `_entered` current. None if the session is nobody's yet."""
        self._shared: str | None = None
        """The session that the program set on the agent, which every user gets."""
        self._of_user: dict[str, str] = {}
        """For each user, the session to continue when a run is given no `session_id`."""
        self._first_users: set[str] = set()
        """The first two users seen. That is enough to tell one user from several."""

    def of(self, agent: HasSession, user_id: str | None) -> str | None:
        """The session that this user would continue. None if they need a new one."""
        made_current_by_a_run = agent.session_id == self._entered and agent.session_id != self._shared
        if made_current_by_a_run and user_id is not None and self._user not in (None, user_id):
            return self._of_user.get(user_id)
        return agent.session_id

    def for_run(self, agent: HasSession, user_id: str | None) -> str | None:
        """The session that a run without a `session_id` would get. None if it needs a new one."""
        return self.of(agent, self._user_of_run(user_id))

    def enter(self, agent: HasSession, session_id: str | None, user_id: str | None, *, new: str | None = None) -> str:
        """Chooses a run's session, and makes it the agent's current one. `new` is the id that a new session gets."""
        if agent.session_id != self._entered:
            self._shared = agent.session_id
        user_id = (user_id or None) if session_id else self._user_of_run(user_id)
        chosen = session_id or self.of(agent, user_id) or new or new_id()
        if user_id and len(self._first_users) < 2:
            self._first_users.add(user_id)
        if user_id is not None and not session_id:
            self._of_user[user_id] = chosen
        if user_id is not None or chosen != self._entered:
            self._user = user_id
        agent.session_id = self._entered = chosen
        return chosen

    def start_new(self, agent: HasSession) -> str:
        """Makes a new session current. The first user to run takes it, and the others get new ones too."""
        self._of_user.clear()
        self._user = self._shared = None
        agent.session_id = self._entered = new_id()
        return self._entered

    def _user_of_run(self, user_id: str | None) -> str | None:
        """The user whose session a run should continue.

        A script with one user may pass `user_id` only once, so a run without it continues the current session. Once
        there are several users, such a run counts as an anonymous user's, so that it can't join someone else's session.
        """
        return user_id or (_ANONYMOUS if len(self._first_users) > 1 else None)


def require_owner(run_id: str, session_id: str, user_id: str | None, asked: ContinueOptions) -> None:
    """Raises `UnknownRun` if the caller names a session or a user that isn't the run's."""
    if asked.get("session_id") not in (None, session_id):
        raise UnknownRun(f"Run {run_id} isn't in session {asked['session_id']!r}. Pass the run that is.")
    if user_id and asked.get("user_id") not in (None, user_id):
        raise UnknownRun(f"User {asked['user_id']!r} has no run {run_id!r}.")
