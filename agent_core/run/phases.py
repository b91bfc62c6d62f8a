"""Which phase follows which, and which model serves each."""

from __future__ import annotations

from agent_core.definition.compaction import DEFAULT_COMPACTION, Compaction
from agent_core.definition.fields import Definition
from agent_core.models.base import Model
from agent_core.models.by_name import as_model
from agent_core.run.decision import Decision
from agent_core.values.effects import CallModel, Purpose
from agent_core.values.events import RunEvent
from agent_core.values.state import Phase, RunState

_MEMORY_PHASES = ("remember", "summarise")


def enter(decision: Decision, phase: Phase) -> None:
    """Enters `phase`, or the next phase that the agent has enabled."""
    if phase == "parse" and not uses_parser(decision.agent):
        phase = "remember"
    if phase == "remember" and not decision.agent.enable_user_memories:
        phase = "summarise"
    if phase == "summarise" and not decision.agent.enable_session_summaries:
        phase = "done"
    before, after = decision.state.phase in _MEMORY_PHASES, phase in _MEMORY_PHASES
    if before != after:
        decision.emit(RunEvent.memory_update_started if after else RunEvent.memory_update_completed)
    decision.state.phase = phase


def uses_parser(agent: Definition) -> bool:
    return agent.response_model is not None and agent.parser_model is not None


def shows_text(agent: Definition, purpose: Purpose) -> bool:
    """Whether a reply's text is content, to be streamed, rather than something to parse."""
    if agent.response_model is None:
        return purpose == "answer"
    return not agent.parse_response and purpose == ("parse" if uses_parser(agent) else "answer")


def answering_model(agent: Definition, state: RunState) -> Model:
    assert agent.model is not None, "drivers fill in the default model"
    models = [agent.model, *(agent.fallback_models or ())]
    return as_model(models[min(state.fallback, len(models) - 1)])  # a deploy may have shortened the list


def compaction_of(agent: Definition) -> Compaction:
    return agent.compaction if isinstance(agent.compaction, Compaction) else DEFAULT_COMPACTION


def model_for(agent: Definition, state: RunState, effect: CallModel) -> Model:
    purpose = effect.purpose
    if effect.compacts and (summariser := compaction_of(agent).model):
        return as_model(summariser)
    if purpose == "parse" and agent.parser_model:
        return as_model(agent.parser_model)
    if purpose in _MEMORY_PHASES and agent.memory and agent.memory.model:
        return as_model(agent.memory.model)
    return answering_model(agent, state)
