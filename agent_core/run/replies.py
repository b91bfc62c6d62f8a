"""What a model's reply, or its failure, means for the run."""

from __future__ import annotations

from agent_core.run import calls, compaction, content
from agent_core.run.decision import Decision
from agent_core.run.phases import answering_model, enter, shows_text
from agent_core.run.retry import retry_model, retry_reshaped, with_time_to_retry
from agent_core.values.effects import CallModel, Purpose
from agent_core.values.events import RunEvent
from agent_core.values.memory_edits import describe
from agent_core.values.outcomes import Compacted, ModelFailed, ModelReplied
from agent_core.values.records import Replied, Spent
from agent_core.values.state import Phase
from agent_core.values.usage import Bill, ModelUsage

_PHASE_AFTER: dict[Purpose, Phase] = {
    "answer": "parse",
    "parse": "remember",
    "remember": "summarise",
    "summarise": "done",
}


def replied(decision: Decision, effect: CallModel, outcome: ModelReplied) -> None:
    state = decision.state
    _count(decision, outcome.spent)
    state.memory_edits += outcome.memory_edits
    state.summary = outcome.summary or state.summary
    if effect.call_id:
        calls.finish(decision, state.call(effect.call_id), describe(outcome.memory_edits))
        return

    # An answer that was written before a correction came is no part of the content. The model is asked again.
    is_outdated = effect.purpose == "answer" and bool(state.unread) and not outcome.calls
    shown = shows_text(decision.agent, effect.purpose) and not is_outdated
    if effect.purpose == "answer":
        model = answering_model(decision.agent, state)
        state.model, state.model_provider = model.id, model.provider
        state.replies += 1
        content.show_reasoning(decision, outcome.reasoning)
        content.show_reply(decision, outcome.message.text if shown else "", outcome.pieces)
        decision.records.append(Replied(message=outcome.message, shown=shown, reasoning=outcome.reasoning))
    elif shown:
        content.show(decision, outcome.message.text, outcome.pieces, ends_reply=True)
    if is_outdated:
        return
    if effect.purpose in ("answer", "parse"):
        was_cut = outcome.finish_reason == "length" and not outcome.calls
        state.cut_off = was_cut or (state.cut_off if effect.purpose == "parse" else None)
    if structured := outcome.structured:
        decision.records.append(structured)
        decision.emit(RunEvent.run_response_content, content=structured.value, content_type=structured.type_name)

    if outcome.calls:
        calls.begin(decision, outcome.calls)
    else:
        enter(decision, _PHASE_AFTER[effect.purpose])


def failed(decision: Decision, effect: CallModel, outcome: ModelFailed) -> None:
    if outcome.spent:
        _count(decision, outcome.spent)
    if outcome.ceiling:
        compaction.refused(decision, effect, outcome.ceiling)
    elif outcome.blames_order or outcome.blames_media:
        retry_reshaped(decision, effect, outcome)
    elif not retry_model(decision, effect, outcome.failure):
        _give_up(decision, effect, outcome)


def compacted(decision: Decision, outcome: Compacted) -> None:
    if outcome.spent:
        _count(decision, outcome.spent)
    compaction.note_cut(decision, outcome)


def follows_answer(effect: CallModel) -> bool:
    """Whether the run already has its answer, so that this request's failure doesn't end it."""
    return effect.purpose in ("remember", "summarise") and not effect.call_id


def _give_up(decision: Decision, effect: CallModel, outcome: ModelFailed) -> None:
    if effect.call_id:
        problem = f"The memories weren't updated: {outcome.failure.message}"
        calls.finish(decision, decision.state.call(effect.call_id), problem, error=True)
    elif follows_answer(effect):
        enter(decision, _PHASE_AFTER[effect.purpose])
    else:
        decision.fail(with_time_to_retry(outcome.failure, decision.now))


def _count(decision: Decision, spent: Spent) -> None:
    state = decision.state
    decision.records.append(spent)
    state.spent += [spent] if state.spec.parent and state.spec.parent.is_reasoner else []
    state.model_calls += 1
    state.tokens += spent.usage.total_tokens
    if spent.cost is not None:
        state.charge(Bill(dollars=spent.cost, tokens=spent.usage.total_tokens))
    elif not spent.usage.total_tokens:
        state.charge(Bill(uncounted=1))
    used = ModelUsage(requests=1, cost=spent.cost, **dict(spent.usage))
    state.usage[spent.model] = state.usage.get(spent.model, ModelUsage()) + used
