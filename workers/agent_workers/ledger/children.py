"""Child runs in the ledger: starting or continuing one, and taking its report to its parent."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core.run import fans
from agent_core.run.children import report
from agent_core.run.decision import Decision
from agent_core.values.effects import Await, Delegate
from agent_core.values.executions import ToolExecution
from agent_core.values.outcomes import AskedMore, Delegated, Outcome, Persisted, Resume, Retry
from agent_core.values.request import RunInput
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_core.values.waits import child_name
from agent_workers.ledger import directory, formats, memos
from agent_workers.ledger.claims import keep_from_first_release
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.planning import first_step, new_step
from agent_workers.ledger.rows import ASKED_MORE, Run, Step, StepStatus
from agent_workers.ledger.tables import steps
from agent_workers.ledger.tree import Tree, insert_run


def delegate(tree: Tree, parent: Run, effect: Delegate, step: Step, queue: str) -> None:
    """Starts or continues a member's run."""
    if child := tree.find(effect.spec.run_id):
        _continue(tree, child, step, effect.answers, Retry())
    else:
        path = "/".join([*parent.members, effect.member])
        _start(tree, parent, RunState.begin(effect.spec, effect.input), step, parent.agent, path, queue)


def follow(tree: Tree, parent: Run, decision: Decision, effect: Await, step: Step) -> None:
    """Starts or continues the run of a tool's child. A member that rests only learns which step now awaits it."""
    child, wait = tree.find(step.child_run_id or ""), fans.wait_of(decision.state, effect)
    if child and wait:
        spec = fans.spec_of(decision.agent, decision.state, effect)
        retry = Retry(token_budget=spec.token_budget, cost_budget=spec.cost_budget)
        _continue(tree, child, step, effect.answers, retry)
    elif child:
        tree.update(child, parent_step=step.id)
    elif wait:
        given = memos.read(tree.connection, parent, effect.call_id or "", child_name(wait.name, effect.index or 0))
        assert given is not None
        state = RunState.begin(fans.spec_of(decision.agent, decision.state, effect), RunInput.from_dict(given.value))
        profile = directory.profile(tree.connection, wait.about)
        _start(tree, parent, state, step, wait.about, "", profile.queue if profile else parent.queue)


def report_to_parent(tree: Tree, child: Run, decision: Decision, outcome: Outcome | None) -> None:
    """Puts the child's report on its parent's step, and makes that step ready. The step may be gone.

    A member may wake before its leader has noted its rest. A report has all that went before it, so the new one takes
    the old one's place, even if a worker has claimed the step.
    """
    awaiting = steps.c.id == child.parent_step
    if (step := tree.connection.execute(sa.select(steps.c.run, steps.c.effect).where(awaiting)).first()) is None:
        return
    if decision.woke:
        result = Delegated(effect=step.effect, status=RunStatus.pending)
    else:
        result = report(decision.state, outcome if isinstance(outcome, Persisted) else None, step.effect)
    if result.files or (decision.state.waits is not None and decision.state.spec.is_member):
        keep_from_first_release(tree, tree.run(step.run))
    values = {"status": StepStatus.ready.value, "due": tree.now, "token": None}
    values["payload"] = Codec(tree.connection, child).dump_report(result)
    wake = steps.update().where(awaiting).values(**values).returning(steps)
    tree.outbox.steps.append(Step.of(tree.connection.execute(wake).one()))


def ask_more(tree: Tree, child: Run, decision: Decision) -> None:
    """Tells the parent of a paused child about the calls that have joined its pause, so that a person sees them."""
    if tree.connection.scalar(sa.select(steps.c.id).filter_by(id=child.parent_step)):  # it hasn't noted the pause yet
        report_to_parent(tree, child, decision, None)
        return
    parent = tree.find(child.parent_run_id or "") or tree.root
    asked = AskedMore(run_id=child.run_id, waiting=decision.state.waiting)
    about = {"name": child.agent_name or "", "child_run_id": child.run_id, "payload": asked.to_json()}
    tree.add_steps(new_step(parent, tree.root.run_id, ASKED_MORE, tree.now, **about))


def give_up(tree: Tree, run_id: str) -> None:
    """Cancels the paused runs that a failed child has kept for a retry."""
    child = tree.find(run_id)
    if child and Codec(tree.connection, child).shown_state(child.state).has_children:
        tree.stop_children(child, paused_too=True)


def _continue(tree: Tree, child: Run, step: Step, answers: list[ToolExecution] | None, retry: Retry) -> None:
    if child.status == RunStatus.running:  # a member that has woken, and whose Prepare waits for this handoff
        tree.update(child, parent_step=step.id)
        held = steps.update().filter_by(
            root=tree.root.id, run=child.id, kind="prepare", status=StepStatus.waiting.value
        )
        released = held.values(status=StepStatus.ready.value, due=tree.now).returning(steps)
        tree.outbox.steps += map(Step.of, tree.connection.execute(released).all())
        return
    tree.connection.execute(steps.delete().filter_by(root=tree.root.id, kind=ASKED_MORE, child_run_id=child.run_id))
    answers = answers if child.status == RunStatus.paused else None
    restart = {} if answers else {"seconds_left": None}
    tree.update(child, status=RunStatus.running.value, parent_step=step.id, **restart)
    tree.command(child, Resume(answers=answers) if answers else retry)


def _start(tree: Tree, parent: Run, state: RunState, step: Step, agent: str, path: str, queue: str) -> None:
    spec = state.spec
    child = Run(
        tenant=spec.tenant,
        run_id=spec.run_id,
        session_id=spec.session_id,
        user_id=spec.user_id,
        agent=agent,
        path=path,
        queue=queue,
        priority=parent.priority,
        format=formats.format_for(state),
        root=tree.root.id,
        parent_run_id=parent.run_id,
        parent_step=step.id,
        first_entry=tree.root.entries,
    )
    codec = Codec(tree.connection, child)
    child.state = codec.dump(state)
    codec.store_media(tree.connection)
    insert_run(tree.connection, child, tree.now)
    tree.add_steps(first_step(child, state, tree.now))
