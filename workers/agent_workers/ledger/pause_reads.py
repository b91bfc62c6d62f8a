"""What the pages read in order to show a pause."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

import sqlalchemy as sa

from agent_core.values.executions import ToolExecution
from agent_core.values.records import Replied, ToolDone
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import RUN_COLUMNS, Run, read_run
from agent_workers.ledger.tables import journal, runs

R = TypeVar("R", Replied, ToolDone)

_MOST_REJECTIONS = 20


def runs_with_keys(ledger: Ledger, tenant: str, keys: Collection[int]) -> dict[int, Run]:
    query = sa.select(*RUN_COLUMNS).where(runs.c.id.in_(keys), runs.c.tenant == tenant)
    with ledger.connect() as connection:
        return {row.id: read_run(row) for row in connection.execute(query)}


def latest_records(ledger: Ledger, run: Run, kind: type[R], count: int) -> list[R]:
    """The run's last records of this kind, oldest first."""
    holds = journal.c.records.contains(f'"kind":"{kind.model_fields["kind"].default}"')
    query = sa.select(journal.c.records).filter_by(root=run.root_id, run=run.id).where(holds)
    with ledger.connect() as connection:
        texts = connection.scalars(query.order_by(journal.c.entry.desc()).limit(count)).all()
        records = [record for text in reversed(texts) for record in Codec(connection, run).records(text)]
    return [record for record in records if isinstance(record, kind)][-count:]


def rejections(ledger: Ledger, members: Collection[Run]) -> list[tuple[Run, ToolExecution]]:
    """The latest calls that were declined in these runs of one tree. Their leader's transcript doesn't have them."""
    if not (by_key := {run.id: run for run in members}):
        return []
    root, found = next(iter(members)).root_id, []
    query = sa.select(journal.c.run, journal.c.records).filter_by(root=root, kind="resume")
    query = query.where(journal.c.records.contains('"confirmed":false')).order_by(journal.c.entry)
    with ledger.connect() as connection:
        for key, text in connection.execute(query).all():
            records = Codec(connection, by_key[key]).records(text) if key in by_key else []
            found += [(by_key[key], each.tool) for each in records if isinstance(each, ToolDone)]
    return [(run, tool) for run, tool in found if tool.confirmed is False][-_MOST_REJECTIONS:]
