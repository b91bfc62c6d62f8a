"""Notifications: steps that tell someone that a run has ended or paused. They never advance its machine."""

from __future__ import annotations

import json

import sqlalchemy as sa

from agent_workers.ledger import leftovers, reads
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import NOTIFICATION, new_step
from agent_workers.ledger.rows import RUN_COLUMNS, EntryId, Outbox, Run, Step, StepStatus, read_run
from agent_workers.ledger.statements import FINISH_STEP
from agent_workers.ledger.tables import journal, runs
from agent_workers.ledger.tree import Tree

REPLY = "reply"
"""The notification that finishes submit tasks.

Its data maps each task's id to the task's request, or to None once the task is finished.
"""

_TIME = sa.select(journal.c.finished_at).filter_by(root=sa.bindparam("root"), entry=sa.bindparam("entry"))


def finish(ledger: Ledger, step: Step, error: str | None, again_in: float | None, outbox: Outbox) -> StepStatus:
    """Commits a notification's step. After an `error`, it schedules a retry in `again_in` seconds, if that is set.

    A crash before the commit repeats the notification, so receivers must expect duplicates.
    """
    status = StepStatus.completed if error is None else StepStatus.failed if again_in is None else StepStatus.retried
    with ledger.transaction() as connection:
        tree = Tree.lock(connection, step.root, outbox)
        if tree is None or not connection.execute(FINISH_STEP, {"step_id": step.id, "our_token": step.token}).rowcount:
            return StepStatus.cancelled
        tree.write_entry(tree.root, step, status, error=error)
        tree.update(tree.root, entries=tree.root.entries)
        if error is not None and again_in is not None:
            later = {"status": StepStatus.delayed.value, "due": tree.now + again_in, "failures": step.number}
            tree.add_steps(
                new_step(tree.root, step.run_id, NOTIFICATION, tree.now, name=step.name, payload=step.payload, **later)
            )
    return status


def time_of(ledger: Ledger, root: Run, entry: int) -> float:
    with ledger.connect() as connection:
        return float(connection.execute(_TIME, {"root": root.id, "entry": entry}).scalar_one())


def waiting_tasks(root: Run) -> dict[str, str]:
    return {task_id: request for task_id, request in tasks(root).items() if request is not None}


def await_reply(ledger: Ledger, tenant: str, run_id: str, task_id: str, request: str, outbox: Outbox) -> None:
    """Makes one more task wait for a run. If the run has already ended or paused, the reply is sent now."""
    root_id = reads.run(ledger, tenant, run_id).id
    with ledger.transaction() as connection:
        if (tree := Tree.lock(connection, root_id, outbox)) is None or task_id in tasks(tree.root):
            return
        _add_waiting_task(tree, task_id, request)


def begin_reply(ledger: Ledger, root: Run, waiting: dict[str, leftovers.Task]) -> bool:
    """Notes where results are about to be stored. Returns False if the run is being deleted, or has been."""
    with ledger.transaction() as connection:
        return bool(Tree.lock(connection, root.id, Outbox())) and not leftovers.note(connection, root, waiting)


def end_reply(
    ledger: Ledger, root: Run, task_id: str, task: leftovers.Task, ending: EntryId | None, outbox: Outbox
) -> bool:
    """Marks the task as finished. Returns False if the run is being deleted, or has been.

    `ending` is the journal entry that the task was told about. If a failover has lost that entry, the task waits for
    the run's next ending instead. A crash before this call repeats the reply.
    """
    with ledger.transaction() as connection:
        if (tree := Tree.lock(connection, root.id, outbox)) is None:
            return False
        if ending is None or connection.scalar(_TIME, {"root": root.id, "entry": ending.entry}) == ending.time:
            _set_task(tree, task_id, None)
        else:
            _add_waiting_task(tree, task_id, waiting_tasks(root)[task_id])
        return not leftovers.note(connection, root, {task_id: task})


def runs_started_by(ledger: Ledger, task_ids: list[str]) -> set[int]:
    """The keys of the runs that these Celery tasks submitted, for any tenant."""
    with ledger.connect() as connection:
        named = sa.select(*RUN_COLUMNS).where(runs.c.run_id.in_(task_ids))
        return {run.id for run in map(read_run, connection.execute(named)) if run.run_id in tasks(run)}


def tasks(root: Run) -> dict[str, str | None]:
    """The run's submit tasks by id, each with its request, or None once it is finished."""
    return dict(json.loads(root.errands or "{}").get(REPLY, {}))


def _add_waiting_task(tree: Tree, task_id: str, request: str) -> None:
    _set_task(tree, task_id, request)
    if (entry := tree.root.closing_entry) is not None:
        payload = json.dumps({"to": [task_id], "about": {"entry": entry}})
        tree.add_steps(new_step(tree.root, tree.root.run_id, NOTIFICATION, tree.now, name=REPLY, payload=payload))


def _set_task(tree: Tree, task_id: str, request: str | None) -> None:
    others = json.loads(tree.root.errands or "{}")
    tree.update(tree.root, errands=json.dumps(others | {REPLY: tasks(tree.root) | {task_id: request}}))
