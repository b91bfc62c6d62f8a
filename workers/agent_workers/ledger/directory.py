"""The agents that workers have offered, as callers see them without their code."""

from __future__ import annotations

from typing import Literal

import sqlalchemy as sa
from pydantic import ConfigDict

from agent_core.support.engine import lock_name, upsert
from agent_core.values.limits import Limits
from agent_core.values.shape import Shape
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.ledger.tables import NOW, agents, runs, steps
from agent_workers.webhooks import WebhookPolicy

_PROFILE = sa.select(agents.c.profile).where(agents.c.name == sa.bindparam("name"))


class ListNames(Shape):
    """How a Celery app names its Redis lists. A user's own app may differ from these defaults."""

    prefix: str = ""
    separator: str = "\x06\x16"
    priority_steps: list[int] = [0, 3, 6, 9]


class ResultStore(Shape):
    """Where a Celery app keeps its tasks' results. The defaults describe our own app."""

    model_config = ConfigDict(frozen=True)

    reach: Literal["broker", "workers", "nowhere"] = "broker"
    """"broker": as JSON on the broker's Redis, which clients can reach. "workers": anywhere else."""
    db: int | None = None
    """The number of the Redis database. None means the broker's."""
    task_prefix: str = "celery-task-meta-"
    group_prefix: str = "celery-taskset-meta-"
    expires: int = 86_400
    """The seconds until a result expires. 0 means never."""


class Profile(Shape):
    """What a caller needs to know of an agent without its code."""

    name: str
    queue: str
    description: str | None = None
    context_keys: list[str] = []
    user_id: str | None = None
    stream: bool = False
    stream_intermediate_steps: bool = False
    show_tool_calls: bool = False
    markdown: bool = False
    own_storage: bool = False
    own_memory_db: bool = False
    own_user_message: bool = False
    telemetry: bool = True
    is_workflow: bool = False
    unpriced_model: str | None = None
    """The id of one of its models or its members' whose price is unknown, which rules out a cost budget."""
    limits: Limits | None = None
    lists: ListNames = ListNames()
    results: ResultStore = ResultStore()
    webhooks: WebhookPolicy | None = None
    """Which webhooks the workers may call. It names tenants, so it must not be shown to any of them."""


def register(ledger: Ledger, offered: list[Profile], default_queue: str) -> None:
    """Stores the agents' profiles. If an agent's queue has changed, its runs and open steps move to the new one."""
    with ledger.transaction() as connection:
        lock_name(connection, "agents")
        known = _profiles(connection)
        for profile in sorted(offered, key=lambda profile: profile.name):
            values = {"profile": profile.to_json(), "seen_at": NOW}
            insert = upsert(connection.dialect.name, agents).values(name=profile.name, **values)
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))
            before = known[profile.name].queue if profile.name in known else default_queue
            if before != profile.queue:
                to_move = (runs.c.agent == profile.name, runs.c.queue == before, runs.c.status.in_(UNFINISHED))
                connection.execute(runs.update().where(*to_move, runs.c.path == "").values(queue=profile.queue))
                moved = sa.select(runs.c.id).where(runs.c.agent == profile.name, runs.c.queue == profile.queue)
                misplaced = steps.update().where(steps.c.queue == before, steps.c.run.in_(moved))
                connection.execute(misplaced.values(queue=profile.queue))


def profiles(ledger: Ledger) -> dict[str, Profile]:
    """Every agent that a worker has ever offered."""
    with ledger.connect() as connection:
        return _profiles(connection)


def profile(connection: sa.Connection, name: str) -> Profile | None:
    text = connection.scalar(_PROFILE, {"name": name})
    return None if text is None else Profile.model_validate_json(text)


def with_own_stores(ledger: Ledger) -> set[str]:
    """The agents that have their own storage or memory database. Only a worker with their code can store their runs."""
    return {name for name, profile in profiles(ledger).items() if profile.own_storage or profile.own_memory_db}


def _profiles(connection: sa.Connection) -> dict[str, Profile]:
    rows = connection.execute(sa.select(agents.c.name, agents.c.profile).order_by(agents.c.name))
    return {name: Profile.model_validate_json(profile) for name, profile in rows}
