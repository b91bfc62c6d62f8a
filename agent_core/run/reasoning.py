"""Rounds of reasoning before the answer. Each round is a child run."""

from __future__ import annotations

from agent_core.definition.reasoner import REASONER, is_native
from agent_core.prompts.final_answer import split_thinking
from agent_core.prompts.reasoning import ANSWER_NOW, REASON_ON, notes_as_messages
from agent_core.run import children
from agent_core.run.decision import Decision
from agent_core.run.phases import enter
from agent_core.support.ids import derived_id
from agent_core.values.effects import Delegate
from agent_core.values.events import RunEvent
from agent_core.values.messages import Message
from agent_core.values.outcomes import Delegated
from agent_core.values.reasoning import NextAction, ReasoningStep, ReasoningSteps
from agent_core.values.records import Reasoned, Said
from agent_core.values.request import RunInput, StateChanges
from agent_core.values.response import RunStatus
from agent_core.values.state import Child, Reasoning


def start(decision: Decision, opening: list[Message]) -> None:
    question = [message for message in opening if message.keep_in_history or message.from_history]
    decision.state.reasoning = Reasoning(question=question)
    decision.emit(RunEvent.reasoning_started)
    enter(decision, "reason")


def proceed(decision: Decision) -> None:
    state, so_far = decision.state, decision.state.reasoning
    assert so_far is not None
    child = so_far.child = so_far.child or Child(run_id=derived_id(state.spec.run_id, REASONER, str(so_far.rounds)))
    if child.waiting or state.waits:
        return
    spec = children.member_spec(decision, child, REASONER, is_reasoner=True)
    notes = notes_as_messages(_text(so_far.steps), REASON_ON, decision.now) if so_far.steps else []
    task = RunInput(messages=so_far.question + notes)
    if decision.agent.reasoning_agent is None:
        spec.borrows_session, spec.session_id = True, state.spec.session_id
        spec.retries, spec.context = state.spec.retries, (state.spec.context or {}) | state.context
        spec.tool_calls_before = state.tool_calls
        task.state_changes = StateChanges(values=state.session_state)
    decision.issue(Delegate(member=REASONER, spec=spec, input=task, answers=child.answers))


def round_done(decision: Decision, outcome: Delegated) -> None:
    so_far = decision.state.reasoning
    assert so_far is not None and so_far.child is not None
    if children.is_unfinished(decision, so_far.child, None, outcome) or outcome.status is RunStatus.paused:
        return
    decision.state.tool_calls = max(decision.state.tool_calls, outcome.tool_calls)
    decision.records += outcome.spent
    steps = _steps(outcome)
    so_far.steps, so_far.rounds, so_far.child = so_far.steps + steps, so_far.rounds + 1, None
    for step in steps:
        decision.emit(RunEvent.reasoning_step, content=step)
    if steps and steps[-1].next_action is NextAction.CONTINUE and so_far.rounds < decision.agent.reasoning_max_steps:
        return

    if so_far.steps:
        text = (so_far.steps[0].result or "") if is_native(decision.agent) else _text(so_far.steps)
        decision.records.append(Reasoned(steps=so_far.steps, text=text))
        decision.records += [Said(message=message) for message in notes_as_messages(text, ANSWER_NOW, decision.now)]
    decision.emit(RunEvent.reasoning_completed, content=ReasoningSteps(reasoning_steps=so_far.steps))
    decision.state.reasoning = None
    enter(decision, "answer")


def _steps(outcome: Delegated) -> list[ReasoningStep]:
    """The reasoning steps of a round. A failed round has none, and the run answers with the steps so far."""
    if outcome.status is not RunStatus.completed or not outcome.content:
        return []
    if isinstance(outcome.content, dict):
        return ReasoningSteps.from_dict(outcome.content).reasoning_steps
    thinking, rest = split_thinking(outcome.content)
    return [ReasoningStep(result=thinking.strip() or rest.strip())]


def _text(steps: list[ReasoningStep]) -> str:
    return "\n\n".join(map(str, steps))
