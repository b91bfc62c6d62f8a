"""Reads a row of Agno's sessions, as written with `Memory` or with the older `AgentMemory`."""

from __future__ import annotations

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agent_core.storage.imports import Left
from agent_core.storage.session import AgentSession
from agent_core.support.ids import derived_id
from agent_core.values.memories import DEFAULT_USER, SessionSummary
from agent_core.values.response import RunResponse
from agent_core.values.shape import Shape, clean, is_json
from agent_workers.cli.import_agno.reading import Report, leaving_unreadable, require_id
from agent_workers.cli.import_agno.runs import read_run

_SHARED_STATES = {"team_session_state", "workflow_session_state"}


def _parsed(text: str | None) -> Any:
    """Pydantic's own parser would refuse a lone surrogate."""
    return (text and json.loads(text)) or {}


_FROM_JSON = BeforeValidator(_parsed)
_CLEANED = BeforeValidator(lambda text: clean(_parsed(text)))
_Time = Annotated[int, Field(ge=0, lt=2**53)]


class _Memory(Shape):
    runs: list[Any] | dict[str, list[Any]] | None = None
    """In a team's session without runs, this has the runs of other sessions, by their ids."""
    summaries: dict[str, dict[str, Any]] = {}
    """By user and session. Every row has those of all the sessions that its process knew."""
    summary: Any = None
    """The one summary of `AgentMemory`."""
    memories: Any = None


class _SessionData(Shape):
    session_name: str | None = None
    session_state: dict[str, Any] | None = None
    team_session_state: dict[str, Any] | None = None
    workflow_session_state: dict[str, Any] | None = None
    team_data: dict[str, Any] | None = None


class _Named(Shape):
    name: str | None = None


class _Row(Shape):
    session_id: str
    user_id: str | None
    agent_id: str | None = None
    team_id: str | None = None
    memory: Annotated[_Memory, _CLEANED]
    session_data: Annotated[_SessionData, _FROM_JSON]
    extra_data: Annotated[dict[str, Any], _FROM_JSON]
    agent_data: Annotated[_Named, _CLEANED] = Field(default_factory=_Named)
    team_data: Annotated[_Named, _CLEANED] = Field(default_factory=_Named)
    created_at: _Time | None
    updated_at: _Time | None


def read_session(columns: dict[str, Any], leave: Report) -> tuple[AgentSession, list[RunResponse], bool]:
    """Returns the session, its runs, and whether its row also holds memories.

    Reports the other parts that can't be copied to `leave`, and raises `Left` if the whole session can't.
    """
    if columns.get("workflow_id"):
        raise Left("It is a workflow's, and workflows here keep no such session.")
    if columns.get("team_session_id") == columns["session_id"]:
        raise Left("It is a team member's, and has the id of its team's session.")
    row = _Row.model_validate(columns)
    name = row.team_data.name if row.team_id else row.agent_data.name
    session = AgentSession(
        session_id=row.session_id,
        user_id=require_id("Its user's id", row.user_id) if row.user_id else None,
        agent_id=clean(row.team_id or row.agent_id),
        agent_data={"name": name} if name else None,
        extra_data=_storable("extra_data", row.extra_data, leave) or None,
        session_data={
            "session_name": row.session_data.session_name,
            "session_state": _storable("session_state", _state(row.session_data), leave),
            "team_data": _storable("team_data", row.session_data.team_data or {}, leave) or None,
        },
        memory={"summaries": _summaries(row, leave)},
        created_at=row.created_at or 0,
        updated_at=row.updated_at or row.created_at or 0,
    )
    return session, _runs(row, session, leave), bool(row.memory.memories)


def _state(data: _SessionData) -> dict[str, Any]:
    shared = {name: state for name, state in data if name in _SHARED_STATES and state}
    return shared | (data.session_state or {})


def _storable(name: str, data: dict[str, Any], leave: Report) -> dict[str, Any]:
    """On SQLite Agno stores NaN and infinity, which would fail every later run here."""
    refused = [key for key, value in data.items() if not is_json(value)]
    for key in refused:
        leave(f"{name}[{key!r}]", "It holds NaN or infinity, which aren't JSON.")
    return {key: value for key, value in data.items() if key not in refused}


def _summaries(row: _Row, leave: Report) -> dict[str, Any]:
    by_user = {user_id: each.get(row.session_id) for user_id, each in row.memory.summaries.items()}
    found: dict[str, Any] = {}
    for user_id, summary in (by_user or {row.user_id or DEFAULT_USER: row.memory.summary}).items():
        try:
            with leaving_unreadable():
                found |= {user_id: SessionSummary.from_dict(summary).to_dict()} if summary else {}
        except Left as left:
            leave("a summary", str(left))
    return found


def _runs(row: _Row, session: AgentSession, leave: Report) -> list[RunResponse]:
    stored = row.memory.runs.get(row.session_id) if isinstance(row.memory.runs, dict) else row.memory.runs
    latest: dict[str, Any] = {}  # `AgentMemory` stores a run again when it goes on after a pause
    for number, entry in enumerate(stored or (), 1):
        run = entry.get("response", entry) if isinstance(entry, dict) else entry
        fields = run if isinstance(run, dict) else {}
        if fields.get("session_id") in (None, row.session_id):  # `TeamMemory` stores those of other sessions too
            latest[str(fields.get("run_id") or derived_id(row.session_id, str(number)))] = run

    runs = []
    call_ids: set[str] = set()
    for run_id, run in latest.items():
        try:
            with leaving_unreadable():
                runs.append(read_run(require_id("Its id", run_id), run, session, call_ids, leave))
        except Left as left:
            leave(f"run {run_id!r}", str(left))
    return runs
