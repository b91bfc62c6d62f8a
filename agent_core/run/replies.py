"""What a model's reply, or its failure, means for the run."""

from __future__ import annotations

from agent_core.run import calls
from agent_core.run.decision import Turn
from agent_core.run.phases import answering_model, enter, shows_text
from agent_core.run.retry import retry_model
from agent_core.values.effects import CallModel
from agent_core.values.events import RunEvent
from agent_core.values.memory_edits import describe
from agent_core.values.outcomes import ModelFailed, ModelReplied
from agent_core.values.records import Replied, Shown, Spent
from agent_core.values.state import ModelUsage


def replied(turn: Turn, effect: CallModel, outcome: ModelReplied) -> None:
    state = turn.state
    _count(turn, outcome.spent)
    state.memory_edits += outcome.memory_edits
    state.summary = outcome.summary or state.summary
    if effect.call_id:
        return calls.finish(turn, state.call(effect.call_id), describe(outcome.memory_edits))

    shown = shows_text(turn.agent, effect.purpose)
    if effect.purpose == "answer":
        model = answering_model(turn.agent, state)
        state.model, state.model_provider = model.id, model.provider
        state.replies += 1
        turn.records.append(Replied(message=outcome.message, shown=shown))
    elif shown:
        turn.records.append(Shown(text=outcome.message.text))
    if shown:
        turn.emit_text(outcome.message.text, outcome.pieces)
    if structured := outcome.structured:
        turn.records.append(structured)
        turn.emit(RunEvent.run_response_content, content=structured.value, content_type=structured.type_name)

    if outcome.calls:
        calls.begin(turn, outcome.calls)
    else:
        _move_on(turn, effect)
    return None


def failed(turn: Turn, effect: CallModel, outcome: ModelFailed) -> None:
    if outcome.spent:
        _count(turn, outcome.spent)
    if retry_model(turn, effect, outcome.failure):
        return
    if effect.call_id:
        problem = f"The memories weren't updated: {outcome.failure.message}"
        calls.finish(turn, turn.state.call(effect.call_id), problem, error=True)
    elif effect.purpose in ("remember", "summarise"):  # the caller's answer matters more
        _move_on(turn, effect)
    else:
        turn.fail(outcome.failure)


def _move_on(turn: Turn, effect: CallModel) -> None:
    match effect.purpose:
        case "answer":
            enter(turn, "parse")
        case "parse":
            enter(turn, "remember")
        case "remember":
            enter(turn, "summarise")
        case "summarise":
            enter(turn, "done")


def _count(turn: Turn, spent: Spent) -> None:
    state = turn.state
    turn.records.append(spent)
    state.spent += [spent] if state.spec.parent and state.spec.parent.is_reasoner else []
    state.model_calls += 1
    state.tokens += spent.usage.total_tokens
    state.usage[spent.model] = state.usage.get(spent.model, ModelUsage()) + ModelUsage(requests=1, **dict(spent.usage))
