"""The backend of a caller who has a token. It keeps to the token's grant, so that routes need no checks of their own.

Each user has their own names for sessions, idempotency keys and run ids. So another user's id is just an unused name:
it can't be entered, probed or taken first.
"""

from __future__ import annotations

import hashlib
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing, suppress
from itertools import islice
from typing import Any, NoReturn
from urllib.parse import quote

from fastapi import HTTPException

from agent_core import RunResponseEvent, ToolExecution
from agent_core.errors import Conflict, UnknownRun
from agent_core.storage.session import AgentSession
from agent_core.support.ids import derived_id
from agent_core.values.options import LONGEST_NAME, is_name
from agent_workers.client.backend import Answers
from agent_workers.client.direct import DirectBackend, can_match
from agent_workers.client.request import RunRequest, quoted
from agent_workers.client.tokens import Grant
from agent_workers.errors import UnknownAgent
from agent_workers.filters import read_filters
from agent_workers.gateway import token_requests
from agent_workers.gateway.redaction import Redaction
from agent_workers.ledger import search, session_runs
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.rows import Run
from agent_workers.ledger.submit import Submission
from agent_workers.ledger.user_limit import UserLimit
from agent_workers.views import RunInfo, RunResult

_SESSIONS_PAGE = 100


class ConfinedBackend(DirectBackend):
    def __init__(self, backend: DirectBackend, tenant: str, grant: Grant) -> None:
        super().__init__(backend.settings, tenant, backend.shared)
        self.grant, self._user_id, self._redacted = grant, grant.user_id, Redaction(grant.user_id)
        self._prefix = f"~{quote(grant.user_id, safe='')}/"
        self._user_limit = UserLimit(tenant, grant.user_id, self.settings.max_pending_runs_per_user)

    def profile(self, agent: str) -> Profile:
        with suppress(UnknownAgent):  # its message lists all the agents
            if agent in self.grant.agents:
                return super().profile(agent)
        raise UnknownAgent(f"There is no agent {quoted(agent)} for this token.")

    def agents(self) -> dict[str, Profile]:
        granted = (each for each in super().agents().values() if each.name in self.grant.agents)
        return {each.name: each.model_copy(update={"user_id": self._user_id}) for each in granted}

    def session_named(self, name: str) -> str:
        """Raises `Conflict` if a session among the user's own names holds a run that the token can't read."""
        own = name if name.startswith(self._prefix) and len(name) <= LONGEST_NAME else self._own_name(name)
        if self._require_open(own) or own == name:
            return own
        return name if self._is_open(name) else own  # the user's backend may have started it, or the gateway named it

    def as_stored(self, request: RunRequest) -> RunRequest:
        ids = {
            "user_id": self._user_id,
            "session_id": request.session_id and self.session_named(request.session_id),
            "idempotency_key": request.idempotency_key and self._own_name(request.idempotency_key),
            "run_id": request.run_id and self._own_run_id(request.run_id),
        }
        return request.model_copy(update=ids)

    def check(self, agent: str, request: RunRequest, *, run_id: str | None = None) -> Submission:
        token_requests.check(request, self._user_id, self.profile(agent), self.settings)
        return super().check(agent, self.as_stored(request), run_id=run_id)

    def run(self, run_id: str) -> Run:
        """A member's or a child's run is left out, since its request is the agent's own."""
        for stored_id in (run_id, self._own_run_id(run_id)):
            with suppress(UnknownRun):
                run = super().run(stored_id)
                if run.user_id == self._user_id and run.agent in self.grant.agents and run.root is None:
                    return run
        raise UnknownRun(f"There is no run {quoted(run_id)}.")

    def info(self, run_id: str) -> RunInfo:
        return self._redacted.info(super().info(self.run(run_id).run_id))

    def search(self, *, limit: int, before: str | None, **filters: Any) -> list[RunInfo]:
        token_requests.check_filters(filters := read_filters(filters))
        if filters.setdefault("user_id", self._user_id) != self._user_id or not can_match(filters):
            return []
        if "session_id" in filters:
            filters["session_id"] = self.session_named(filters["session_id"])
        before = before and self.run(before).run_id
        found = search.newest(self.ledger, self.tenant, limit, before, filters, self.grant.agents)
        return [self._redacted.info(info) for info in found]

    def wait(self, run_id: str, timeout: float | None) -> RunResult:
        return self._redacted.result(super().wait(run_id, timeout))

    async def await_(self, run_id: str, timeout: float | None) -> RunResult:
        return self._redacted.result(await super().await_(run_id, timeout))

    def events(self, run_id: str, after: str | None) -> Generator[RunResponseEvent]:
        with closing(super().events(run_id, after)) as events:
            yield from map(self._redacted.event, events)

    async def aevents(self, run_id: str, after: str | None) -> AsyncGenerator[RunResponseEvent]:
        async with aclosing(super().aevents(run_id, after)) as events:
            async for event in events:
                yield self._redacted.event(event)
                del event  # see `afollow`

    def paused_calls(self, run_id: str) -> list[ToolExecution]:
        return [self._redacted.tool(tool) for tool in super().paused_calls(run_id)]

    def resume(self, run_id: str, tools: Answers, **options: Any) -> None:
        self._require_open(self.run(run_id).session_id)
        super().resume(run_id, tools, **options)

    def retry(self, run_id: str) -> None:
        self._require_open(self.run(run_id).session_id)
        super().retry(run_id)

    def send(self, run_id: str, request: RunRequest) -> None:
        run = self.run(run_id)
        self._require_open(run.session_id)
        token_requests.check(request, self._user_id, self.profile(run.agent), self.settings)
        super().send(run_id, request)

    def session(self, session_id: str) -> AgentSession | None:
        with suppress(Conflict):
            if session := super().session(self.session_named(session_id)):
                return self._redacted.session(session)
        return None

    def sessions(self, user_id: str | None, limit: int, before: str | None) -> list[AgentSession]:
        if user_id not in (None, self._user_id) or not (before is None or is_name(before)):
            return []
        ids = self._session_ids(before and self.session_named(before))
        found = map(super().session, islice(filter(self._is_open, ids), limit))
        return [self._redacted.session(session) for session in found if session]

    def _session_ids(self, before: str | None) -> Iterator[str]:
        with self.ledger.translating_outages():
            while page := self._sessions.get_all_session_ids(self._user_id, _SESSIONS_PAGE, before):
                yield from page
                before = page[-1]

    def _own_run_id(self, name: str) -> str:
        return derived_id("token", self._user_id, name)

    def _own_name(self, name: str) -> str:
        """A name that would be too long is hashed. It has no slash then, so it is nobody's readable name."""
        own = self._prefix + name
        return own if len(own) <= LONGEST_NAME else f"~{hashlib.sha256(ascii(own).encode()).hexdigest()}"

    def _require_open(self, session_id: str) -> bool:
        """Returns whether the session has any run."""
        if not self._covers(authors := self._authors(session_id)):
            raise Conflict(f"Session {session_id!r} has runs that this token doesn't cover. Use another session.")
        return bool(authors)

    def _is_open(self, session_id: str) -> bool:
        return bool(authors := self._authors(session_id)) and self._covers(authors)

    def _covers(self, authors: set[tuple[str | None, str | None]]) -> bool:
        """The model is shown the session's history, so the token must be good for all of it."""
        return all(user_id == self._user_id and agent in self.grant.agents for user_id, agent in authors)

    def _authors(self, session_id: str) -> set[tuple[str | None, str | None]]:
        return session_runs.authors(self.ledger, self.tenant, session_id) if is_name(session_id) else set()


def _closed(*_: object, **__: object) -> NoReturn:
    raise HTTPException(403, "This needs an API key.")


_INHERITED = {"submit", "submit_many", "accept", "cancel", "files", "file"}
"""These reach the ledger only through `check` or `run`. Any other method is closed unless it is confined above."""

for _name in vars(DirectBackend).keys() - vars(ConfinedBackend).keys() - _INHERITED:
    if not _name.startswith("_"):
        setattr(ConfinedBackend, _name, _closed)
