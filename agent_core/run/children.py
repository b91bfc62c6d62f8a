"""Starting child runs, and passing their results to their parent."""

from __future__ import annotations

from typing import Any

from agent_core.prompts.team import task_message
from agent_core.run import files
from agent_core.run.budget import dollars_left, tokens_left
from agent_core.run.decision import Decision
from agent_core.support.ids import derived_id
from agent_core.values.effects import Delegate
from agent_core.values.files import Attachment
from agent_core.values.outcomes import Delegated
from agent_core.values.request import Parent, RunInput, RunSpec
from agent_core.values.response import RunStatus
from agent_core.values.state import Call, Child, RunState


def hand_off(decision: Decision, call: Call, member: str) -> None:
    """Issues the effect that starts a member's run for this call, or continues it."""
    state, call_id = decision.state, call.tool.tool_call_id
    call.child = call.child or Child(run_id=derived_id(state.spec.run_id, call_id))
    spec = child_spec(decision, call.child, member)
    task = RunInput(message=task_message(**(call.tool.tool_args or {})))
    decision.issue(Delegate(member=member, call_id=call_id, spec=spec, input=task, answers=call.child.answers))


def child_spec(decision: Decision, child: Child, member: str, *, is_reasoner: bool = False) -> RunSpec:
    """Builds a child run's spec. A member has one session for each session of its leader."""
    agent, spec = decision.agent, decision.state.spec
    parent = spec.parent
    leader = {"leader_session_id": spec.session_id, "leader_agent_id": agent.agent_id, "leader_run_id": spec.run_id}
    return RunSpec(
        run_id=child.run_id,
        session_id=derived_id(spec.session_id, member),
        user_id=spec.user_id,
        tenant=spec.tenant,
        created_at=spec.created_at,
        parent=Parent(
            run_id=spec.run_id,
            root_run_id=spec.root_run_id,
            root_session_id=parent.root_session_id if parent else spec.session_id,
            team_data=(team_data(agent.team_data, decision.state) or {}) | leader,
            is_reasoner=is_reasoner,
        ),
        parallel=spec.parallel,
        context=spec.context,
        knowledge_filters=spec.knowledge_filters,
        token_budget=tokens_left(agent, decision.state),
        cost_budget=dollars_left(agent, decision.state),
        trace=decision.state.span.context if decision.state.span else spec.trace,
    )


def team_data(own: dict[str, Any] | None, state: RunState) -> dict[str, Any] | None:
    """The agent's own `team_data`, overridden by what the run inherits from its leader."""
    inherited = state.spec.parent.team_data if state.spec.parent else None
    return (own or {}) | inherited if inherited else own


def report(state: RunState, content: Any, produced: list[Attachment], effect: int) -> Delegated:
    """The outcome that a child run gives its parent when it ends or pauses."""
    return Delegated(
        effect=effect,
        status=state.status,
        content=content,
        problem=state.error.message if state.error else state.cancel_reason,
        waiting=state.waiting if state.status is RunStatus.paused else [],
        tokens=state.tokens,
        bill=state.bill,
        tool_calls=state.tool_calls if state.spec.borrows_session else 0,
        spent=state.spent,
        files=produced,
        changes=state.unsaved if state.spec.borrows_session else None,
    )


def note_report(decision: Decision, child: Child, outcome: Delegated) -> None:
    """Adds a child's new tokens, cost, files and state changes to its parent, and notes which of its calls wait."""
    if produced := files.name(decision.state, outcome.files[len(child.files or ()) :]):
        decision.records.append(produced)
        child.files = [*(child.files or ()), *produced.infos]
    decision.state.tokens += outcome.tokens - child.tokens
    if outcome.bill:
        decision.state.charge(outcome.bill - child.bill if child.bill else outcome.bill)
    child.tokens, child.bill, child.waiting, child.answers = outcome.tokens, outcome.bill, outcome.waiting, None
    if outcome.changes:
        decision.state.change(outcome.changes)
