"""A top-level run and the runs below it, locked for one transaction. Transitions are built from these methods."""

from __future__ import annotations

import json
import time
from functools import cache
from typing import Any

import sqlalchemy as sa

from agent_core.run.guards import CAN_CANCEL
from agent_core.values.outcomes import Halt, Outcome, Resume
from agent_core.values.response import RunStatus
from agent_workers.ledger import implied_events
from agent_workers.ledger.codec import RUN_ID_FIELDS
from agent_workers.ledger.planning import NOTIFICATION, new_step
from agent_workers.ledger.rows import RUN_COLUMNS, WAIT_KINDS, Entry, Outbox, Run, Step, StepStatus, columns, read_run
from agent_workers.ledger.statements import UPDATE_RUN, journal_row, run_row
from agent_workers.ledger.tables import AWAITS_SIGNAL, NOW, journal, runs, steps

_READ = sa.select(*RUN_COLUMNS).where(runs.c.id == sa.bindparam("id"))
_LOCK = _READ.with_for_update()
_NAMED = sa.select(*RUN_COLUMNS).filter_by(tenant=sa.bindparam("tenant"), run_id=sa.bindparam("run_id"))
_NOW = sa.select(NOW)
_INSERT_RUN = runs.insert().returning(runs.c.id)
_LAST_KEY = sa.select(sa.func.max(runs.c.id))
_INSERT_STEP = steps.insert()
_INSERT_ENTRY = journal.insert()

_AWAITING_SIGNALS = sa.select(steps.c.id).where(sa.text(AWAITS_SIGNAL)).correlate(None)
LOCK_SIGNAL_STEPS = _AWAITING_SIGNALS.order_by(steps.c.id).with_for_update()
"""A signal holds no run's lock, so it would deadlock with a cancellation that locked these steps in another order."""


class Tree:
    def __init__(self, connection: sa.Connection, root: Run, now: float, outbox: Outbox) -> None:
        self.connection, self.root, self.now, self.outbox = connection, root, now, outbox
        self._has_signal_steps_locked = False

    @classmethod
    def lock(cls, connection: sa.Connection, root_id: int, outbox: Outbox) -> Tree | None:
        """Locks a top-level run. Returns None if it has been deleted.

        The clock is read after the lock is taken, so that a wait for the lock doesn't shorten the next lease.
        """
        row = connection.execute(_LOCK, {"id": root_id}).first()
        return cls(connection, read_run(row), connection.execute(_NOW).scalar_one(), outbox) if row else None

    def run(self, key: int) -> Run:
        return self.root if key == self.root.id else read_run(self.connection.execute(_READ, {"id": key}).one())

    def below(self, *conditions: sa.ColumnElement[bool]) -> list[Run]:
        query = sa.select(*RUN_COLUMNS).where(runs.c.root == self.root.id, *conditions)
        return [read_run(row) for row in self.connection.execute(query)]

    def find(self, run_id: str) -> Run | None:
        """The run below the top with this id. The lookup costs the same however many runs the tree has."""
        row = self.connection.execute(_NAMED, {"tenant": self.root.tenant, "run_id": run_id}).first()
        return read_run(row) if row and row.root == self.root.id else None

    def update(self, run: Run, **values: Any) -> None:
        self.connection.execute(UPDATE_RUN, {"run_key": run.id, "updated_at": self.now, **values})
        run.apply(values)

    def add_steps(self, *new: Step) -> None:
        if new:
            self.connection.execute(_INSERT_STEP, [columns(step) for step in new])
        announce(self.outbox, *new)

    def write_entry(self, run: Run, step: Step, status: StepStatus, *, closes: bool = False, **content: Any) -> None:
        """Appends the step to the journal. The caller must then store `root.entries`, which this increments."""
        self.root.entries += 1
        row = journal_row(step, self.root.entries, status, self.now, **content)
        self.connection.execute(_INSERT_ENTRY, row)
        self.outbox.entries.append((self.root, entry_of(run, row, closes=closes)))

    def drop_steps(self, run: Run, *, waits_too: bool = True) -> list[Step]:
        """Cancels the run's open steps, except notifications. A worker that holds one can no longer commit it."""
        if waits_too and not self._has_signal_steps_locked:
            self.connection.execute(LOCK_SIGNAL_STEPS.where(steps.c.root == self.root.id))
            self._has_signal_steps_locked = True
        kept = (NOTIFICATION,) if waits_too else (NOTIFICATION, *WAIT_KINDS)
        mine = steps.delete().where(steps.c.root == self.root.id, steps.c.run == run.id, steps.c.kind.not_in(kept))
        dropped = [Step.of(row) for row in self.connection.execute(mine.returning(steps))]
        for step in sorted(dropped, key=lambda step: step.effect or 0):
            if step.kind == "tool" and not step.attempt:  # a worker may have claimed it, and given it back unbegun
                step.started_at = None
            self.write_entry(run, step, StepStatus.cancelled)
            self.outbox.cut_off += [step] if step.kind == "model" and step.attempt else []
            self.outbox.gates |= {step.gate_key} if step.gate_key else set()
        if dropped:
            self.update(self.root, entries=self.root.entries)
        return dropped

    def command(self, run: Run, outcome: Outcome, status: StepStatus = StepStatus.ready) -> None:
        """Replaces the run's open steps with one step that carries the outcome. Its waits last through a resume.

        Only a worker that has the agent can advance the run's machine, so the outcome waits in that step for one.
        """
        dropped = self.drop_steps(run, waits_too=not isinstance(outcome, Resume))
        if isinstance(outcome, Resume):
            outcome = outcome.model_copy(update={"keeps_waits": True})
        unbegun = [step.effect for step in dropped if step.effect is not None and not step.attempt]
        if isinstance(outcome, Halt):
            outcome = outcome.model_copy(update={"unbegun": unbegun})
        fields = {"status": status.value, "payload": outcome.to_json()}
        self.add_steps(new_step(run, self.root.run_id, outcome.kind, self.now, **fields))

    def halt(self, run: Run, halt: Halt) -> None:
        """Stops a run and its children. A cancellation shows at once, and a failure only once it has been stored."""
        status = run.status if halt.failure else RunStatus.cancelled.value
        self.update(run, status=status, deadline=None, closing_entry=None)
        self.command(run, halt)
        self.stop_children(run, paused_too=halt.failure is None)

    def stop_children(self, run: Run, *, paused_too: bool) -> None:
        """Cancels the runs below this one.

        After a failure, paused children are left alone, since a retry needs them.
        """
        statuses = [status.value for status in CAN_CANCEL if paused_too or status is not RunStatus.paused]

        @cache
        def stops_children_of(run_id: str) -> bool:
            """Looks upwards, since a run in between may have failed and left a paused child."""
            if run_id == run.run_id:
                return True
            if (between := self.find(run_id)) is None or (between.status == RunStatus.paused and not paused_too):
                return False
            return stops_children_of(between.parent_run_id or "")

        unfinished = sorted(self.below(runs.c.status.in_(statuses)), key=lambda each: each.id)
        for child in [each for each in unfinished if stops_children_of(each.parent_run_id or "")]:
            self.update(child, status=RunStatus.cancelled.value, deadline=None)
            self.command(child, Halt(reason="Its leader has stopped."))

    def add_notifications(self, about: dict[str, Any]) -> None:
        for name, payload in json.loads(self.root.errands or "{}").items():
            carried = json.dumps({"to": payload, "about": about})
            self.add_steps(new_step(self.root, self.root.run_id, NOTIFICATION, self.now, name=name, payload=carried))


def insert_run(connection: sa.Connection, run: Run, now: float, **more: Any) -> None:
    values = run_row(run, now, **more)
    if connection.dialect.name == "sqlite":  # on PostgreSQL, the column's default reads the clock
        values["id"] = max(time.time_ns(), (connection.scalar(_LAST_KEY) or 0) + 1)
    run.id = connection.execute(_INSERT_RUN, values).scalar_one()


def announce(outbox: Outbox, *new: Step) -> None:
    """Adds the ready steps to the outbox, and the gates of the gated ones."""
    outbox.steps += [step for step in new if step.status == StepStatus.ready]
    outbox.gates |= {step.gate_key for step in new if step.gate_key and step.status == StepStatus.gated}


def entry_of(run: Run, row: dict[str, Any], *, closes: bool = False) -> Entry:
    run_ids = {name: getattr(run, name) for name in RUN_ID_FIELDS}
    events = implied_events.written_out(row["events"], row["records"], row["implied_at"])
    return Entry(row["entry"], row["effect"], row["attempt"], events, run_ids, closes)
