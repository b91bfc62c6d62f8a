"""Starting child runs, and passing their results to their parent."""

from __future__ import annotations

from typing import Any

from agent_core.definition.fields import Definition, is_workflow
from agent_core.definition.team import members
from agent_core.prompts.team import task_message
from agent_core.run import files
from agent_core.run.budget import dollars_left, tokens_left
from agent_core.run.decision import Decision
from agent_core.run.rests import waiting_for
from agent_core.support.ids import derived_id
from agent_core.values.effects import Await, Delegate
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.outcomes import AskedMore, Delegated, Persisted
from agent_core.values.request import Parent, RunInput, RunSpec
from agent_core.values.response import RunStatus
from agent_core.values.state import Call, Child, RunState


def hand_off(decision: Decision, call: Call, member: str) -> None:
    """Issues the effect that starts a member's run for this call, or continues it."""
    state, call_id = decision.state, call.tool.tool_call_id
    call.child = call.child or Child(run_id=derived_id(state.spec.run_id, call_id))
    spec, asked = member_spec(decision, call.child, member), call.tool.tool_args or {}
    is_program = is_workflow(members(decision.agent)[member])  # it needs its message, not a prompt
    task = RunInput(message=asked["task_description"] if is_program else task_message(**asked))
    if attached := None if is_program else call.attachments:
        # Content parts follow in a message of their own, since references and context are added only to plain text.
        parts = [Message(role="user", content=attached.content, created_at=decision.now)] if attached.content else None
        task = RunInput(
            message=task.message, messages=parts, **{name: getattr(attached, name) for name in MEDIA_FIELDS}
        )
    call.child.waits = None
    decision.issue(Delegate(member=member, call_id=call_id, spec=spec, input=task, answers=call.child.answers))


def member_spec(decision: Decision, child: Child, member: str, *, is_reasoner: bool = False) -> RunSpec:
    """A member has one session for each session of its leader."""
    session_id = derived_id(decision.state.spec.session_id, member)
    return child_spec(decision.agent, decision.state, child.run_id, session_id, is_reasoner=is_reasoner)


def child_spec(
    agent: Definition, state: RunState, run_id: str, session_id: str, *, is_reasoner: bool = False
) -> RunSpec:
    spec, parent = state.spec, state.spec.parent
    leader = {"leader_session_id": spec.session_id, "leader_agent_id": agent.agent_id, "leader_run_id": spec.run_id}
    return RunSpec(
        run_id=run_id,
        session_id=session_id,
        user_id=spec.user_id,
        tenant=spec.tenant,
        created_at=spec.created_at,
        parent=Parent(
            run_id=spec.run_id,
            root_run_id=spec.root_run_id,
            root_session_id=parent.root_session_id if parent else spec.session_id,
            team_data=(team_data(agent.team_data, state) or {}) | leader,
            is_reasoner=is_reasoner,
            depth=parent.depth if parent else None,
        ),
        parallel=spec.parallel,
        context=spec.context,
        knowledge_filters=spec.knowledge_filters,
        token_budget=tokens_left(agent, state),
        cost_budget=dollars_left(agent, state),
        trace=state.span.context if state.span else spec.trace,
    )


def team_data(own: dict[str, Any] | None, state: RunState) -> dict[str, Any] | None:
    """The agent's own `team_data`, overridden by what the run inherits from its leader."""
    inherited = state.spec.parent.team_data if state.spec.parent else None
    return (own or {}) | inherited if inherited else own


def report(state: RunState, stored: Persisted | None, effect: int) -> Delegated:
    """The outcome that a child run gives its parent when it ends, pauses or rests. `stored` is its Persist's."""
    has_answer = state.spec.is_member and state.status is RunStatus.completed
    return Delegated(
        effect=effect,
        status=state.status,
        content=stored.last_event.content if stored and has_answer else None,
        cut_off=state.cut_off,
        response=stored.response if stored else None,
        waits=waiting_for(state) if state.resting and state.spec.is_member else [],
        problem=state.error.message if state.error else state.cancel_reason,
        waiting=state.waiting if state.status is RunStatus.paused else [],
        tokens=state.tokens,
        bill=state.bill,
        tool_calls=state.tool_calls if state.spec.borrows_session else 0,
        spent=state.spent,
        files=stored.files if stored else [],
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
    if any(tool.question is not None or tool.expires_at for tool in outcome.waiting):
        decision.state.enable_waits()
    if outcome.changes:
        decision.state.change(outcome.changes)


def is_unfinished(decision: Decision, child: Child, call_id: str | None, outcome: Delegated) -> bool:
    """Notes a member's or reasoner's report. True if it only rests, or wants to wake.

    It may wake only once its leader has the session again, so its leader then hands off to it anew.
    """
    child.waits = None
    if outcome.status is RunStatus.pending:
        return True
    note_report(decision, child, outcome)
    decision.given_up += [child.run_id] if outcome.status is RunStatus.error else []
    if outcome.status is RunStatus.running:
        child.waits = outcome.waits
        decision.wait(Await(call_id=call_id))
    return outcome.status is RunStatus.running


def asked_more(decision: Decision, outcome: AskedMore) -> None:
    child = next(child for child in decision.state.children if child.run_id == outcome.run_id)
    child.waiting = list({tool.tool_call_id: tool for tool in (*child.waiting, *outcome.waiting)}.values())
    decision.state.enable_waits()
