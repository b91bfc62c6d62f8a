"""What a run has left outside the ledger: its stream, and the results of the Celery tasks that waited for it.

A row is written before a result is stored. It outlives a pruned run, so that deleting the session still finds the
results. Deleting marks the row first and removes it last, so a deletion that fails halfway can be repeated.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from agent_core.support.engine import upsert
from agent_core.values.shape import Shape
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import ResultStore
from agent_workers.ledger.rows import Run
from agent_workers.ledger.tables import NOW, leftovers

_BATCH = 500
_SPARE_SECONDS = 86_400
"""How long a row is kept after its results expire. A chord may copy a failure well after it was stored."""


class Task(Shape):
    """A submit task, and where Celery may have copied its result."""

    store: ResultStore
    waiting: bool = False
    """The task may have no result yet, and someone may be waiting for one."""
    followers: list[str] = []
    """The tasks after this one in its chain or chord. If it fails, Celery stores its failure as their result too."""
    groups: list[str] = []
    """The chords that hold this task's result, or a follower's, until their other tasks have ended."""
    guessed_from: dict[str, Any] | None = None
    """Fields of the run's response. Set if the run is known only from a stored session, so the task may not exist."""

    @classmethod
    def of(cls, request: dict[str, Any], store: ResultStore) -> Task:
        """`request` has the task's `chain`, `chord` and `group`, as Celery's request names them."""
        later = list(_options_in([request.get("chain"), request.get("chord")]))
        groups = [request.get("group"), *(options.get("group_id") for options in later)]
        return cls(
            store=store,
            waiting=not request.get("ignore_result"),
            followers=[str(options["task_id"]) for options in later if options.get("task_id")],
            groups=sorted({str(group) for group in groups if group}),
        )


class Leftover(Shape):
    run_id: str
    queue: str
    """The run's queue. The workers that serve it can reach the result backend."""
    keys: list[int] = []
    """The run's keys in the ledger, which name its streams. There are several if its id was reused after a prune."""
    tasks: dict[str, Task] = {}


def note(connection: sa.Connection, run: Run, tasks: dict[str, Task], *, doomed: bool = False) -> bool:
    """Adds tasks to the run's leftovers, and returns whether the run is being deleted. Hold the run's lock."""
    key = {"tenant": run.tenant, "session_id": run.session_id, "run_id": run.run_id}
    row = connection.execute(sa.select(leftovers.c.content, leftovers.c.doomed).filter_by(**key)).first()
    left = Leftover.model_validate_json(row.content) if row else Leftover(run_id=run.run_id, queue=run.queue)
    doomed = doomed or bool(row and row.doomed and run.id in left.keys)
    left.keys = sorted({*left.keys, run.id} - {0})
    left.tasks = _merged(left.tasks, tasks)
    lifetimes = [task.store.expires for task in left.tasks.values()]
    ends = None if 0 in lifetimes else NOW + max(lifetimes, default=0) + _SPARE_SECONDS
    values = {"user_id": run.user_id, "content": left.to_json(), "doomed": doomed, "expires_at": ends}
    insert = upsert(connection.dialect.name, leftovers).values(**key, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=values))
    return doomed


def marked_in(ledger: Ledger, tenant: str, session_id: str) -> list[Leftover]:
    """The session's leftovers that are marked for deletion."""
    query = sa.select(leftovers.c.content).filter_by(tenant=tenant, session_id=session_id, doomed=True)
    with ledger.connect() as connection:
        return [Leftover.model_validate_json(text) for text in connection.scalars(query)]


def mark_for_deletion(connection: sa.Connection, tenant: str, session_id: str) -> None:
    """Marks the session's leftovers for deletion."""
    connection.execute(leftovers.update().filter_by(tenant=tenant, session_id=session_id).values(doomed=True))


def drop(ledger: Ledger, tenant: str, session_id: str, done: list[Leftover]) -> None:
    doomed = leftovers.delete().filter_by(tenant=tenant, session_id=session_id, doomed=True)
    with ledger.connect() as connection:
        for start in range(0, len(done), _BATCH):
            run_ids = [left.run_id for left in done[start : start + _BATCH]]
            connection.execute(doomed.where(leftovers.c.run_id.in_(run_ids)))


def drop_expired(ledger: Ledger) -> None:
    with ledger.connect() as connection:
        connection.execute(leftovers.delete().where(leftovers.c.expires_at < NOW))


def _merged(known: dict[str, Task], given: dict[str, Task]) -> dict[str, Task]:
    """Merges new notes of tasks into the known ones.

    For a finished task the earlier note is kept, because the ledger forgets a task's canvas once it has finished.
    """
    merged = given | known
    for task_id, task in given.items():
        merged[task_id] = task if task.waiting else merged[task_id].model_copy(update={"waiting": False})
    return merged


def _options_in(canvas: Any) -> Iterator[dict[str, Any]]:
    """Yields the options of each signature in a Celery canvas, at any depth."""
    if isinstance(canvas, list | tuple):
        for each in canvas:
            yield from _options_in(each)
    elif isinstance(canvas, dict):
        yield (options := canvas.get("options") or {})
        parts = (canvas.get("kwargs") or {}) if canvas.get("subtask_type") else {}
        inside = [parts.get(name) for name in ("tasks", "header", "body")]
        yield from _options_in([*inside, options.get("chain"), options.get("chord")])
