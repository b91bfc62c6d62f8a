"""Messages that are sent into a run. The model is shown each one once, in its next request for an answer."""

from __future__ import annotations

from agent_core.run import pauses
from agent_core.run.decision import Decision
from agent_core.run.phases import enter
from agent_core.values.effects import CallModel, Effect
from agent_core.values.messages import Message
from agent_core.values.records import Said
from agent_core.values.state import RunState


def deliver(state: RunState, messages: list[Message]) -> None:
    """Hands a run its mail. Call it before `advance`."""
    state.unread, state.corrected = [*(state.unread or ()), *messages], True


def reads_mail(effect: Effect) -> bool:
    return isinstance(effect, CallModel) and effect.purpose == "answer" and not effect.compacts


def read(decision: Decision) -> None:
    """Adds the unread messages to the conversation, if the decision asks the model for an answer."""
    state = decision.state
    if state.unread and any(map(reads_mail, decision.effects)):
        decision.records += [Said(message=message) for message in state.unread]
        state.unread, state.corrected = [], None


def decline_open_calls(decision: Decision) -> bool:
    """Declines the calls for which the run would pause, if a new message overrides them. Returns whether it did."""
    state = decision.state
    if not (state.corrected and state.waiting):
        return False
    state.corrected = None
    pauses.answer(decision, [pauses.declined(tool, pauses.OVERTAKEN) for tool in state.waiting])
    return True


def answer_again(decision: Decision) -> None:
    """Takes a run that has its answer back to the model, if a message is unread. A workflow has no model."""
    state = decision.state
    if state.unread and state.model and state.phase not in ("reason", "answer", "tools"):
        state.stopping = False
        enter(decision, "answer")
