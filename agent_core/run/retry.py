"""Whether a failed call is made again, and after how long."""

from __future__ import annotations

import zlib

from agent_core.errors import QuotaError, StructuredOutputError
from agent_core.run.decision import Decision
from agent_core.run.phases import answering_model, model_for
from agent_core.values.effects import CallModel, CallTool
from agent_core.values.events import RunEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.state import Backoff, Call

_QUICK_DELAY = 0.5
_LONGEST_QUICK_DELAY = 8
_MOST_DOUBLINGS = 20
_JITTER = 0.2


def retry_model(decision: Decision, effect: CallModel, failure: Failure) -> bool:
    """Schedules another attempt, or returns False if none is left.

    The model's quick retries come first, then the agent's retries, then the next fallback model.
    """
    agent, state = decision.agent, decision.state
    retries = agent.retries if state.spec.retries is None else state.spec.retries
    backoff = Backoff(retries=retries, delay=agent.delay_between_retries, exponential=agent.exponential_backoff)
    model = model_for(agent, state, effect)
    quick = 0 if failure.code == StructuredOutputError.code else model.max_retries
    answers = effect.purpose == "answer" and model is answering_model(agent, state)
    has_fallback = answers and state.fallback < len(agent.fallback_models or ())
    asked_for = failure.details.get("retry_after") or 0

    again = _next_attempt(effect)
    if failure.retryable and effect.quick_retries_used < quick:
        again.retries_used, again.quick_retries_used = effect.retries_used, effect.quick_retries_used + 1
        delay = max(min(_doubled(_QUICK_DELAY, effect.quick_retries_used), _LONGEST_QUICK_DELAY), asked_for)
    elif failure.retryable and effect.retries_used < retries:
        again.retries_used = effect.retries_used + 1
        delay = max(_delay(backoff, effect.retries_used), asked_for)
    elif has_fallback and (failure.retryable or failure.code == QuotaError.code):
        state.fallback += 1
        again.attempt, delay = 1, 0
    else:
        return False
    _schedule(decision, again, delay, failure.message)
    return True


def retry_without_images(decision: Decision, effect: CallModel, failure: Failure) -> None:
    """Sends the request again at once, with only the names of the tools' images. No retry is used up."""
    state = decision.state
    state.text_only = [*(state.text_only or ()), answering_model(decision.agent, state).id]
    again = _next_attempt(effect)
    again.retries_used, again.quick_retries_used = effect.retries_used, effect.quick_retries_used
    _schedule(decision, again, 0, failure.message)


def _next_attempt(effect: CallModel) -> CallModel:
    same = {"purpose": effect.purpose, "call_id": effect.call_id, "compacts": effect.compacts}
    return CallModel(**same, failures=effect.failures + 1, attempt=effect.attempt + 1)


def retry_tool(decision: Decision, effect: CallTool, call: Call, cause: str) -> bool:
    if call.backoff is None or effect.failures >= call.backoff.retries:
        return False
    again = CallTool(call_id=effect.call_id, failures=effect.failures + 1)
    _schedule(decision, again, _delay(call.backoff, effect.failures), cause, call.tool.model_copy())
    return True


def _delay(backoff: Backoff, retries_used: int) -> float:
    return _doubled(backoff.delay, retries_used if backoff.exponential else 0)


def _doubled(delay: float, times: int) -> float:
    return delay * (1 << min(times, _MOST_DOUBLINGS))


def _schedule(
    decision: Decision, effect: CallModel | CallTool, delay: float, cause: str, tool: ToolExecution | None = None
) -> None:
    # A hash spreads runs that failed together just as a random number would, and keeps the machine pure.
    spread = zlib.crc32(f"{decision.state.spec.run_id}/{decision.state.last_effect}".encode()) / 2**32
    effect.delay = delay * (1 + _JITTER * spread)
    decision.issue(effect)
    decision.emit(RunEvent.run_retrying, cause=cause, attempt=effect.failures + 1, delay=delay, tool=tool)
