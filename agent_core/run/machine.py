"""The only run loop. `advance` takes one outcome, and says what to do next.

    Prepare -> reason -> answer -> parse -> remember -> summarise -> Persist
                          ^   |
                          |   v
                          tools

Each handler only notes its outcome in the state. `_proceed` then reads the next effects off the state alone,
which is why a paused or failed run can go on with no replay. A pause, a failure and a cancellation all lead
to Persist, from any phase.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent_core.errors import BudgetExceeded, LimitExceeded
from agent_core.run import calls, deploys, pauses, reasoning, replies
from agent_core.run.budget import tokens_left
from agent_core.run.decision import Turn
from agent_core.run.phases import answering_model, enter
from agent_core.values import outcomes as o
from agent_core.values.effects import CallModel, CallTool, Delegate, Effect, Persist, Prepare, call_of
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.failure import Failure
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.records import Asked, Found, Said
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState

if TYPE_CHECKING:
    from agent_core.agent import Agent


def advance(agent: Agent, state: RunState, outcome: o.Outcome, limits: Limits = DEFAULT_LIMITS) -> Turn:
    """Updates `state` in place. An outcome that comes twice or too late changes nothing."""
    turn, heard_from = Turn(agent, state, limits), None
    state.agent_id, state.agent_name = agent.agent_id, agent.name
    match outcome:
        case o.Resume() if state.status is RunStatus.paused:
            _reopen(turn)
            pauses.answer(turn, outcome)
        case o.Retry():
            _reopen(turn)
            state.allowance_from, state.fallback = (state.tokens, state.model_calls), 0
            calls.restart(turn)
        case o.Halt():
            _halt(turn, outcome)
        case o.Result() if outcome.effect in state.pending:
            _note(turn, effect := state.pending.pop(outcome.effect), outcome)
            heard_from = call_of(effect)
        case _:
            return turn
    _proceed(turn, heard_from)
    turn.settled = not state.pending
    return turn


def _note(turn: Turn, effect: Effect, outcome: o.Result) -> None:
    match effect, outcome:
        case Prepare(), o.Prepared():
            _prepared(turn, outcome)
        case CallModel(), o.ModelReplied():
            replies.replied(turn, effect, outcome)
        case CallModel(), o.ModelFailed():
            replies.failed(turn, effect, outcome)
        case CallTool(), o.ToolReturned():
            calls.returned(turn, effect, outcome)
        case CallTool(), o.ToolChanged():
            deploys.tool_changed(turn, effect, outcome)
        case Delegate(call_id=str(call_id)), o.Delegated():
            calls.delegated(turn, turn.state.call(call_id), outcome)
        case Delegate(), o.Delegated():
            reasoning.round_done(turn, outcome)
        case Persist(), o.Persisted():
            _persisted(turn, outcome)
        case Persist(), o.Failed() if turn.state.status is RunStatus.error:
            failure = turn.state.error or outcome.failure  # the store refuses even the failure: end without it
            turn.publish(RunResponseEvent(event=RunEvent.run_error, content=failure.message, code=failure.code))
        case _, o.Failed():
            turn.fail(outcome.failure)
        case _:
            raise TypeError(f"{type(outcome).__name__} is no outcome of {type(effect).__name__}.")


def _proceed(turn: Turn, heard_from: str | None) -> None:
    state = turn.state
    if state.status is not RunStatus.running:
        return None
    if (left := tokens_left(turn.agent, state)) is not None and left < 0:
        used = state.tokens - state.allowance_from[0]
        return turn.fail(Failure.of(BudgetExceeded(f"The run used {used:,} tokens; its budget is {used + left:,}.")))
    if state.input is not None or state.stale:
        return turn.issue(Prepare())
    if state.phase == "tools":
        calls.proceed(turn, heard_from)
    if state.phase == "reason" and not state.pending:
        reasoning.proceed(turn)
    if state.pending:
        return None
    if state.phase in ("tools", "reason"):  # nothing can move until a person answers
        turn.close(RunStatus.paused)
    elif state.phase == "done":
        turn.close(RunStatus.completed)
    else:
        _call_model(turn, CallModel(purpose=state.phase))
    return None


def _call_model(turn: Turn, effect: CallModel) -> None:
    made = turn.state.model_calls - turn.state.allowance_from[1]
    try:
        turn.limits.check("max_model_calls", "The run's number of model calls", made + 1)
    except LimitExceeded as error:
        return turn.fail(Failure.of(error))
    turn.issue(effect)
    return None


def _prepared(turn: Turn, outcome: o.Prepared) -> None:
    state = turn.state
    state.session_state = state.unsaved.applied_to(outcome.stored_state)
    state.change(outcome.changes)
    state.stale, state.span = False, outcome.span
    if state.input is None:
        return
    if turn.agent.enable_user_memories or turn.agent.enable_agentic_memory or turn.agent.enable_session_summaries:
        turn.records.append(Asked(text=state.input.text))
    turn.records += [Said(message=message) for message in outcome.messages]
    turn.records += [Found(references=found) for found in outcome.references]
    model = answering_model(turn.agent, state)
    state.input, state.context, state.extra_data = None, outcome.context, outcome.extra_data
    state.model, state.model_provider = model.id, model.provider
    turn.emit(RunEvent.run_started, model=model.id, model_provider=model.provider)
    if turn.agent.reasoning or turn.agent.reasoning_model:
        reasoning.start(turn, outcome.messages)
    else:
        enter(turn, "answer")


def _persisted(turn: Turn, outcome: o.Persisted) -> None:
    state = turn.state
    state.memory_edits, state.summary = [], None
    if not state.spec.borrows_session:
        state.unsaved_keys = []
    turn.publish(outcome.last_event)


def _reopen(turn: Turn) -> None:
    state = turn.state
    turn.abandon()
    state.status, state.error, state.cancel_reason = RunStatus.running, None, None
    state.stale, state.spec.new_session = not state.spec.borrows_session, False
    turn.emit(RunEvent.run_continued)


def _halt(turn: Turn, halt: o.Halt) -> None:
    for effect in map(turn.state.pending.get, halt.unbegun):
        if isinstance(effect, CallTool):
            turn.state.call(effect.call_id).status = "new"
    if halt.failure:
        return turn.fail(halt.failure)
    turn.state.error, turn.state.cancel_reason = None, halt.reason
    turn.close(RunStatus.cancelled)
    return None
