"""Errands are steps that tell someone of a run's ending or pause. They never advance its machine."""

from __future__ import annotations

from agent_workers.ledger.commit import FINISH
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import ERRAND, new_step
from agent_workers.ledger.rows import News, Step, StepStatus
from agent_workers.ledger.tree import Tree


def finish(ledger: Ledger, step: Step, error: str | None, again_in: float | None, news: News) -> StepStatus:
    """A crash before it repeats the errand, so those who are told must expect doubles."""
    status = StepStatus.completed if error is None else StepStatus.failed if again_in is None else StepStatus.retried
    with ledger.transaction() as connection:
        tree = Tree.lock(connection, step.root, news)
        if tree is None or not connection.execute(FINISH, {"step_id": step.id, "our_token": step.token}).rowcount:
            return StepStatus.cancelled
        tree.write_entry(tree.root, step, status, error=error)
        tree.update(tree.root, entries=tree.root.entries)
        if error is not None and again_in is not None:
            later = {"status": StepStatus.delayed.value, "due": tree.now + again_in, "failures": step.number}
            tree.add_steps(
                new_step(tree.root, step.run_id, ERRAND, tree.now, name=step.name, payload=step.payload, **later)
            )
    return status
