"""The only run loop. `advance` takes one outcome, and says what to do next.

    Prepare -> reason -> answer -> parse -> remember -> summarise -> Persist
                          ^   |
                          |   v
                       tools, or a cut
                          ^   |
                          |   v
                    Prepare   Persist, then a rest until a wait ends

Each handler only notes its outcome in the state. `_proceed` then reads the next effects off the state alone,
which is why a paused or failed run can go on with no replay. A pause, a failure and a cancellation all lead
to Persist, from any phase.
"""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.run import (
    budget,
    calls,
    children,
    compaction,
    corrections,
    deploys,
    fans,
    forks,
    pauses,
    reasoning,
    replies,
    rests,
    retry,
    waits,
    workflows,
)
from agent_core.run.decision import Decision
from agent_core.run.guards import accepts
from agent_core.run.phases import answering_model, enter
from agent_core.values import outcomes as o
from agent_core.values.effects import Await, CallModel, CallTool, Delegate, Effect, Persist, Prepare, call_of
from agent_core.values.events import RunEvent
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.records import Asked, Found, Said
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState


def advance(
    agent: Definition, state: RunState, outcome: o.Outcome, limits: Limits = DEFAULT_LIMITS, *, now: float
) -> Decision:
    """Applies the outcome to `state`, in place, and returns the effects, events and records that follow.

    An outcome that comes twice or too late changes nothing (see `guards.py`). `now` is the Unix time to put on new
    events and messages. The machine reads no clock, so the same arguments always give the same result.
    """
    decision, answered_call = Decision(agent, state, limits, int(now)), None
    if not accepts(state, outcome):
        return decision
    state.agent_id, state.agent_name = agent.agent_id, agent.name
    match outcome:
        case o.Resume():
            pauses.change_options(state.spec, outcome)
            _reopen(decision, keeps_waits=outcome.keeps_waits)
            pauses.answer(decision, outcome.answers)
        case o.Retry():
            pauses.change_options(state.spec, outcome)
            _reopen(decision)
            budget.renew(state)
            state.fallback = 0
            calls.restart(decision)
            fans.go_on(decision)
        case o.Halt():
            _halt(decision, outcome)
        case o.AskedMore():
            children.asked_more(decision, outcome)
        case o.Result() if outcome.effect not in state.pending:
            _note_wait(decision, outcome)
        case o.Result():
            _note(decision, effect := state.pending.pop(outcome.effect), outcome)
            answered_call = call_of(effect)
    _proceed(decision, answered_call)
    corrections.read(decision)
    return decision


def _note_wait(decision: Decision, outcome: o.Result) -> None:
    """A wait that has failed stays in the state, so that a retry issues it again."""
    awaited = decision.state.enable_waits()
    effect = awaited[outcome.effect] if isinstance(outcome, o.Failed) else awaited.pop(outcome.effect)
    _note(decision, effect, outcome)


def _note(decision: Decision, effect: Effect | Await, outcome: o.Result) -> None:
    """Passes the result of an effect to its handler, which notes it in the state."""
    match effect, outcome:
        case Prepare(), o.Prepared():
            _prepared(decision, outcome)
        case CallModel(), o.ModelReplied():
            replies.replied(decision, effect, outcome)
        case CallModel(), o.ModelFailed():
            replies.failed(decision, effect, outcome)
        case CallModel(), o.Overflowed():
            compaction.overflowed(decision.state)
        case CallModel(), o.Compacted():
            replies.compacted(decision, outcome)
        case CallModel(), o.Superseded():
            decision.issue(effect.model_copy(update={"delay": 0}))
        case CallTool(), o.ToolReturned():
            calls.returned(decision, effect, outcome)
        case CallTool(), o.Suspended():
            waits.suspended(decision, effect, outcome)
            if outcome.wait.fan:
                fans.begin(decision, decision.state.call(effect.call_id), outcome.inputs)
        case CallTool(), o.ToolChanged():
            deploys.tool_changed(decision, effect, outcome)
        case Await(index=int()), o.Delegated():
            fans.reported(decision, effect, outcome)
        case Await(call_id=str(call_id)), o.Woke():
            waits.woke(decision, decision.state.call(call_id), outcome)
        case Delegate(call_id=str(call_id)) | Await(call_id=str(call_id)), o.Delegated():
            calls.delegated(decision, decision.state.call(call_id), outcome)
        case Delegate() | Await(), o.Delegated():
            reasoning.round_done(decision, outcome)
        case Persist(), o.Persisted():
            _persisted(decision, outcome)
        case Persist(), o.Failed() if decision.state.status is RunStatus.error:
            # Even the failure can't be stored, so the run ends without being stored.
            failure = decision.state.error or outcome.failure
            decision.emit(RunEvent.run_error, content=failure.message, code=failure.code)
            decision.settled = True
        case Prepare() | CallModel() | CallTool(), o.Failed():
            if not retry.retry_unbegun(decision, effect, outcome.failure):
                decision.fail(retry.with_time_to_retry(outcome.failure, decision.now))
        case _, o.Failed():
            decision.fail(outcome.failure)
        case _:
            raise TypeError(f"{type(outcome).__name__} is no outcome of {type(effect).__name__}.")


def _proceed(decision: Decision, answered_call: str | None) -> None:
    """Issues the next effects, going by the state alone."""
    state = decision.state
    if state.status is not RunStatus.running:
        return
    if failure := budget.overspent(decision.agent, state):
        decision.fail(failure)
        return
    if state.resting:
        rests.wake_if_needed(decision)
    if state.resting:
        return
    if state.input is not None or state.stale:
        if not state.pending:
            decision.issue(Prepare())
        return
    if state.phase == "tools":
        calls.proceed(decision, answered_call)
    if state.phase == "reason" and not state.pending:
        reasoning.proceed(decision)
    if not state.pending:
        _move_on(decision)


def _move_on(decision: Decision) -> None:
    """With no effect under way, the run pauses, rests, ends or asks its model."""
    state = decision.state
    corrections.answer_again(decision)
    if corrections.decline_open_calls(decision):
        _proceed(decision, None)
    elif state.waiting:
        decision.close(RunStatus.paused)
    elif state.phase in ("tools", "reason"):  # only waits remain
        rests.begin(decision)
    elif state.phase == "done":
        decision.close(RunStatus.completed)
    elif failure := budget.too_many_model_calls(state, decision.limits):
        decision.fail(failure)
    else:
        decision.issue(CallModel(purpose=state.phase, compacts=compaction.is_due(state) or None))


def _prepared(decision: Decision, outcome: o.Prepared) -> None:
    state = decision.state
    state.session_state = state.unsaved.applied_to(outcome.stored_state)
    state.change(outcome.changes)
    state.stale, state.span = False, outcome.span
    if state.input is None:
        return
    if (
        decision.agent.enable_user_memories
        or decision.agent.enable_agentic_memory
        or decision.agent.enable_session_summaries
    ):
        decision.records.append(Asked(text=state.input.text))
    decision.records += [Said(message=message) for message in outcome.messages]
    decision.records += [Found(references=found) for found in outcome.references]
    fork = state.input.fork
    state.input, state.context, state.extra_data = None, outcome.context, outcome.extra_data
    if outcome.call is None:
        model = answering_model(decision.agent, state)
        state.model, state.model_provider = model.id, model.provider
    decision.emit(RunEvent.run_started, model=state.model, model_provider=state.model_provider)
    if outcome.call:
        workflows.begin(decision, outcome.call)
    elif fork:
        forks.begin(decision, fork, outcome.messages)
    elif decision.agent.reasoning or decision.agent.reasoning_model:
        reasoning.start(decision, outcome.messages)
    else:
        enter(decision, "answer")


def _persisted(decision: Decision, outcome: o.Persisted) -> None:
    state = decision.state
    state.memory_edits, state.summary = [], None
    if not state.spec.borrows_session:
        state.unsaved_keys = []
    if state.resting:
        rests.stored(decision)
    elif state.status is RunStatus.paused and state.corrected:  # the message came while the pause was being stored
        state.status, state.stale, state.spec.new_session = RunStatus.running, True, False
    else:
        decision.publish(outcome.last_event)
        decision.settled = True


def _reopen(decision: Decision, *, keeps_waits: bool = False) -> None:
    """Sets the run running again. It will reread its session, which other runs may have changed meanwhile."""
    state = decision.state
    decision.abandon()
    if decision.abandoned or not keeps_waits:
        waits.issue_again(decision)
    state.status, state.error, state.cancel_reason, state.resting = RunStatus.running, None, None, None
    state.stale, state.spec.new_session = not state.spec.borrows_session, False
    decision.emit(RunEvent.run_continued)


def _halt(decision: Decision, halt: o.Halt) -> None:
    for effect in map(decision.state.pending.get, halt.unbegun):
        if isinstance(effect, CallTool):
            decision.state.call(effect.call_id).status = "new"
    if halt.failure:
        decision.fail(halt.failure)
    else:
        decision.state.error, decision.state.cancel_reason = None, halt.reason
        decision.close(RunStatus.cancelled)
