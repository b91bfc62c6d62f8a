"""Which workers are alive, and what each of them serves."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import NamedTuple

import sqlalchemy as sa

from agent_workers.ledger import formats
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import NOW, agents, workers

_SEEN_AT_REFRESH_SECONDS = 60
_FORGOTTEN_AFTER = 3600


@dataclass(kw_only=True)
class WorkerInfo:
    """One worker process."""

    id: str
    name: str
    queues: list[str]
    agents: list[str]
    format: int = formats.NEWEST
    """The newest format that the worker reads."""
    version: str | None = None
    slots: int | None = None


class Heartbeat(NamedTuple):
    """What any tenant may see of a worker. One of an earlier release gives no version, slots or silence."""

    name: str
    version: str | None
    queues: list[str]
    slots: int | None
    silence: float | None
    """The seconds since its last heartbeat."""
    is_alive: bool


def served(ledger: Ledger) -> set[str]:
    """The agents that a live worker has."""
    return {agent for worker in alive(ledger) for agent in worker.agents}


def join(ledger: Ledger, worker: WorkerInfo, lease_seconds: float) -> None:
    with ledger.connect() as connection:
        connection.execute(workers.insert().values(**vars(worker), lease_ends=NOW + lease_seconds, heard_at=NOW))


def beat(ledger: Ledger, worker: WorkerInfo, lease_seconds: float) -> bool:
    """Records a heartbeat. Returns False if the ledger doesn't know the worker, which must then `join`."""
    renew = workers.update().filter_by(id=worker.id).values(lease_ends=NOW + lease_seconds, heard_at=NOW)
    unseen = sa.select(agents.c.name).where(
        agents.c.name.in_(worker.agents), agents.c.seen_at < NOW - _SEEN_AT_REFRESH_SECONDS
    )
    with ledger.connect() as connection:
        seen = agents.update().where(agents.c.name.in_(unseen.with_for_update(skip_locked=True)))
        connection.execute(seen.values(seen_at=NOW))
        return bool(connection.execute(renew).rowcount)


def leave(ledger: Ledger, worker: WorkerInfo) -> None:
    """Removes the worker, and any worker whose lease ran out over an hour ago."""
    with ledger.connect() as connection:
        connection.execute(
            workers.delete().where((workers.c.id == worker.id) | (workers.c.lease_ends < NOW - _FORGOTTEN_AFTER))
        )


def alive(ledger: Ledger) -> list[WorkerInfo]:
    query = sa.select(*(workers.c[each.name] for each in fields(WorkerInfo))).where(workers.c.lease_ends > NOW)
    with ledger.connect() as connection:
        return [WorkerInfo(**row) for row in connection.execute(query.order_by(workers.c.name)).mappings()]


def heartbeats(ledger: Ledger) -> list[Heartbeat]:
    """The live workers, and those that fell silent in the last hour without leaving."""
    its = workers.c
    query = sa.select(its.name, its.version, its.queues, its.slots, NOW - its.heard_at, its.lease_ends > NOW)
    query = query.where(its.lease_ends > NOW - _FORGOTTEN_AFTER).order_by(its.name, its.lease_ends)
    with ledger.connect() as connection:
        return [Heartbeat(*row) for row in connection.execute(query)]
