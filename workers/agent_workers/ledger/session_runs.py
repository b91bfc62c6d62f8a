"""A session's runs, from the two places that have them.

The ledger has a run until it is pruned. The ledger's session store has it from its first end or pause, unless its agent
has a store of its own. An imported run is only in the store.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from agent_core.run.transcript import Transcript
from agent_core.storage.session import AgentSession
from agent_core.values.media import Blobs
from agent_core.values.response import RunResponse, RunStatus
from agent_core.values.state import RunState
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import RUN_COLUMNS, Run, read_run
from agent_workers.ledger.session_queue import IS_SCHEDULED
from agent_workers.ledger.tables import journal, position, runs

_ABOUT_A_RUN = ("run_id", "session_id", "user_id", "agent_name", "created_at", "status")


def head(ledger: Ledger, tenant: str, session_id: str) -> AgentSession | None:
    """The stored session without its runs."""
    with ledger.translating_outages():
        return ledger.sessions.for_tenant(tenant).head(session_id)


def in_order(ledger: Ledger, tenant: str, session_id: str) -> list[str]:
    """The runs' ids, in the store's order. One that only the ledger has goes before those submitted after it.

    So does a cancelled one, since a run that is cancelled in the queue is stored ahead of those that it waited for.
    """
    table, session = ledger.sessions.tables.runs, {"tenant": tenant, "session_id": session_id}
    query = sa.select(runs.c.run_id, runs.c.id, runs.c.parent_run_id, runs.c.status).filter_by(**session)
    with _reading_store(ledger) as connection:
        stored = connection.scalars(sa.select(table.c.run_id).filter_by(**session).order_by(table.c.position)).all()
        rows = {row.run_id: row for row in connection.execute(query.order_by(runs.c.id))}
    stored = [each for each in stored if each not in rows or rows[each].status != RunStatus.cancelled]
    unstored = rows.keys() - stored
    # A round of reasoning has its parent's session id, and is a part of that run.
    own = [row for row in rows.values() if row.run_id in unstored and row.parent_run_id not in rows]
    begun, ordered = deque(row for row in own if row.status != RunStatus.pending), []
    for run_id in stored:
        while begun and run_id in rows and begun[0].id < rows[run_id].id:
            ordered.append(begun.popleft().run_id)
        ordered.append(run_id)
    return [*ordered, *(row.run_id for row in begun), *(row.run_id for row in own if row.status == RunStatus.pending)]


def scheduled(ledger: Ledger, tenant: str, session_id: str) -> set[str]:
    """The ids of the runs that wait for their `start_at`."""
    query = sa.select(runs.c.run_id).filter_by(tenant=tenant, session_id=session_id).where(IS_SCHEDULED)
    with ledger.connect() as connection:
        return set(connection.scalars(query))


def authors(ledger: Ledger, tenant: str, session_id: str) -> set[tuple[str | None, str | None]]:
    """The user and the agent of each top-level run. The ledger is read first, so a run that is being pruned counts.

    A member's or a child's session gives a pair of Nones, since its leader wrote its requests, and not the user.
    """
    table, session = ledger.sessions.tables.sessions, {"tenant": tenant, "session_id": session_id}
    query = sa.select(runs.c.user_id, runs.c.agent).filter_by(**session, root=None)
    with _reading_store(ledger) as connection:
        if connection.scalar(sa.select(table.c.leader_session_id).filter_by(**session)):
            return {(None, None)}
        found = {(user_id, agent) for user_id, agent in connection.execute(query.distinct())}
    return found | {(run["user_id"], run["agent_name"]) for run in pruned(ledger, tenant, session_id)}


def pruned(ledger: Ledger, tenant: str, session_id: str) -> list[dict[str, Any]]:
    """The `_ABOUT_A_RUN` fields of each run that the stored session has but the ledger has pruned.

    Every request with a token needs them, so a response is read only up to its messages, which follow those fields.
    """
    sessions, key = ledger.sessions, {"tenant": tenant, "session_id": session_id}
    stored = sessions.tables.runs
    whole = sa.select(stored.c.response).filter_by(**key)
    whole = whole.where(stored.c.run_id.not_in(sa.select(runs.c.run_id).filter_by(**key)))
    with ledger.translating_outages(), sessions.database.reading() as connection:
        start = sa.func.substr(stored.c.response, 1, position(connection, stored.c.response, ',"messages":'))
        starts = connection.scalars(whole.with_only_columns(start)).all()
        try:
            found = [from_json(text.removesuffix(",") + "}") for text in starts]
        except ValueError:  # some structured content has a key of the same name
            found = [from_json(text) for text in connection.scalars(whole)]
    return [{name: each.get(name) for name in _ABOUT_A_RUN} for each in found]


def in_ledger(ledger: Ledger, tenant: str, session_id: str, run_ids: Collection[str]) -> list[Run]:
    query = sa.select(*RUN_COLUMNS).filter_by(tenant=tenant, session_id=session_id).where(runs.c.run_id.in_(run_ids))
    with ledger.connect() as connection:
        return [read_run(row) for row in connection.execute(query)]


def with_status(ledger: Ledger, tenant: str, session_id: str, agent: str, statuses: Collection[str]) -> list[str]:
    """The ids of the agent's top-level runs in the session that have one of these statuses, newest first.

    Those that wait for their `start_at` are left out.
    """
    query = sa.select(runs.c.run_id).filter_by(tenant=tenant, session_id=session_id, agent=agent, root=None)
    query = query.where(runs.c.status.in_(statuses), ~IS_SCHEDULED)
    with ledger.connect() as connection:
        return list(connection.scalars(query.order_by(runs.c.id.desc())))


def response_so_far(ledger: Ledger, run: Run, state: RunState) -> RunResponse:
    """The run's response without its files, and with media that are empty."""
    codec = Codec(ledger, run)
    codec.blobs = _no_bytes()
    query = sa.select(journal.c.records).filter_by(root=run.root_id, run=run.id).order_by(journal.c.entry)
    with ledger.connect() as connection:
        texts = connection.scalars(query).all()
    return Transcript(record for text in texts for record in codec.records(text)).response(state)


def in_store(ledger: Ledger, tenant: str, session_id: str, run_ids: Collection[str]) -> list[RunResponse]:
    """The stored responses, with media that are empty."""
    table = ledger.sessions.tables.runs
    query = sa.select(table.c.response).filter_by(tenant=tenant, session_id=session_id)
    with _reading_store(ledger) as connection:
        texts = connection.scalars(query.where(table.c.run_id.in_(run_ids))).all()
    return [RunResponse.model_validate_json(text, context=_no_bytes()) for text in texts]


def _reading_store(ledger: Ledger) -> AbstractContextManager[sa.Connection]:
    """The store's tables are made on first use, so a new ledger may not have them."""
    with ledger.translating_outages():
        ledger.sessions.database.create_once()
    return ledger.connect()


def _no_bytes() -> Blobs:
    """For a reader that only names media, and so needn't load them."""
    return Blobs(lambda digest: b"")
