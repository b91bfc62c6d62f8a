"""Whether a failed call is made again, and after how long."""

from __future__ import annotations

import zlib

from agent_core.definition.fields import Definition
from agent_core.errors import AuthenticationError, ContextLengthError, MCPServerError, QuotaError, StructuredOutputError
from agent_core.models.catalogue import window_of
from agent_core.models.hosted import has_key_function, has_one_key_for_all
from agent_core.run.decision import Decision
from agent_core.run.phases import answering_model, model_for
from agent_core.values.effects import CallModel, CallTool, Prepare
from agent_core.values.events import RunEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.outcomes import ModelFailed
from agent_core.values.state import Backoff, Call, RunState

_QUICK_DELAY = 0.5
_LONGEST_QUICK_DELAY = 8
_MOST_DOUBLINGS = 20
_JITTER = 0.2
_LONGEST_WAIT_BEFORE_A_FALLBACK = 120
_LONGEST_WAIT = 3600
_LONGEST_WAIT_TO_NAME = 10**9  # a longer one may not fit in a date


def retry_model(decision: Decision, effect: CallModel, failure: Failure) -> bool:
    """Schedules another attempt, or returns False if none is left.

    The model's quick retries come first, then the agent's retries, then the next fallback model.
    """
    agent, state = decision.agent, decision.state
    backoff, fallback = _agents_backoff(agent, state), _fallback_for(agent, state, effect, failure)
    quick = 0 if failure.code == StructuredOutputError.code else model_for(agent, state, effect).max_retries
    asked_for = _asked_for(failure)
    may_wait = failure.retryable and asked_for <= (_LONGEST_WAIT_BEFORE_A_FALLBACK if fallback else _LONGEST_WAIT)

    again = _next_attempt(effect)
    if may_wait and effect.quick_retries_used < quick:
        again.retries_used, again.quick_retries_used = effect.retries_used, effect.quick_retries_used + 1
        delay = max(_quick_delay(effect.quick_retries_used), asked_for)
    elif may_wait and effect.retries_used < backoff.retries:
        again.retries_used = effect.retries_used + 1
        delay = max(_delay(backoff, effect.retries_used), asked_for)
    elif fallback:
        state.fallback = fallback
        again.attempt, delay = 1, 0
    else:
        return False
    _schedule(decision, again, delay, failure.message, http_status=failure.http_status)
    return True


def _fallback_for(agent: Definition, state: RunState, effect: CallModel, failure: Failure) -> int | None:
    """The number of the next model that might take the request, as `RunState.fallback` counts."""
    failed = answering_model(agent, state)
    tenant_cannot_pay = has_key_function(failed) and failure.code in (AuthenticationError.code, QuotaError.code)
    for number in range(state.fallback + 1, len(agent.fallback_models or ()) + 1):
        moved = state.model_copy(update={"fallback": number})
        spare = answering_model(agent, moved)
        if model_for(agent, state, effect) is not failed or model_for(agent, moved, effect) is not spare:
            return None  # the agent has another model for this purpose, for which no fallback stands in
        if tenant_cannot_pay and has_one_key_for_all(spare):
            continue  # that key is another payer's
        if failure.lies_with_model:
            return number
        # Only a window that is known counts, since some servers drop the start of a long request without a word.
        if failure.code == ContextLengthError.code and (window_of(spare) or 0) > (window_of(failed) or 0):
            return number
    return None


def retry_unbegun(decision: Decision, effect: Prepare | CallModel | CallTool, failure: Failure) -> bool:
    """Schedules an effect again that failed before its request or its call. Returns False if that can't help."""
    if failure.code == MCPServerError.code:
        return _retry_listing(decision, effect, failure)
    is_too_long = failure.code == ContextLengthError.code
    return is_too_long and isinstance(effect, CallModel) and retry_model(decision, effect, failure)


def _retry_listing(decision: Decision, effect: Prepare | CallModel | CallTool, failure: Failure) -> bool:
    """Gives an MCP server the attempts that a model gets. The effect's own retries aren't used up."""
    backoff, failed = _agents_backoff(decision.agent, decision.state), effect.failed_listings or 0
    quick = failure.details.get("max_retries", 0)
    retries_used, quick_retries_used = divmod(failed, quick + 1)
    if not failure.retryable or _asked_for(failure) > _LONGEST_WAIT:
        return False
    if quick_retries_used < quick:
        delay = _quick_delay(quick_retries_used)
    elif retries_used < backoff.retries:
        delay = _delay(backoff, retries_used)
    else:
        return False
    again = effect.model_copy(update={"failed_listings": failed + 1})
    _schedule(decision, again, max(delay, _asked_for(failure)), failure.message)
    return True


def with_time_to_retry(failure: Failure, now: int) -> Failure:
    """The failure that ends a run. If the server asked for a long wait, it says until when."""
    is_long = _LONGEST_WAIT_BEFORE_A_FALLBACK < _asked_for(failure) < _LONGEST_WAIT_TO_NAME
    return failure.saying_to_wait(_asked_for(failure), now) if is_long else failure


def retry_reshaped(decision: Decision, effect: CallModel, failed: ModelFailed) -> None:
    """Sends the request again at once, in the strictest order or without its optional media. No retry is used up."""
    state, failure = decision.state, failed.failure
    model_id = answering_model(decision.agent, state).id
    if failed.blames_order:
        state.strict_about_order = [*(state.strict_about_order or ()), model_id]
    else:
        state.text_only = [*(state.text_only or ()), model_id]
    again = _next_attempt(effect)
    again.retries_used, again.quick_retries_used = effect.retries_used, effect.quick_retries_used
    _schedule(decision, again, 0, failure.message, http_status=failure.http_status)


def _next_attempt(effect: CallModel) -> CallModel:
    same = {"purpose": effect.purpose, "call_id": effect.call_id, "compacts": effect.compacts}
    return CallModel(**same, failures=effect.failures + 1, attempt=effect.attempt + 1)


def retry_tool(decision: Decision, effect: CallTool, call: Call, cause: str) -> bool:
    if call.backoff is None or effect.failures >= call.backoff.retries:
        return False
    again = CallTool(call_id=effect.call_id, failures=effect.failures + 1)
    _schedule(decision, again, _delay(call.backoff, effect.failures), cause, call.tool.model_copy())
    return True


def agents_retries(agent: Definition, state: RunState) -> int:
    return agent.retries if state.spec.retries is None else state.spec.retries


def _agents_backoff(agent: Definition, state: RunState) -> Backoff:
    retries = agents_retries(agent, state)
    return Backoff(retries=retries, delay=agent.delay_between_retries, exponential=agent.exponential_backoff)


def _asked_for(failure: Failure) -> float:
    """The seconds that the server asked us to wait."""
    return failure.details.get("retry_after") or 0


def _quick_delay(quick_retries_used: int) -> float:
    return min(_doubled(_QUICK_DELAY, quick_retries_used), _LONGEST_QUICK_DELAY)


def _delay(backoff: Backoff, retries_used: int) -> float:
    return _doubled(backoff.delay, retries_used if backoff.exponential else 0)


def _doubled(delay: float, times: int) -> float:
    return delay * (1 << min(times, _MOST_DOUBLINGS))


def _schedule(
    decision: Decision,
    effect: Prepare | CallModel | CallTool,
    delay: float,
    cause: str,
    tool: ToolExecution | None = None,
    http_status: int | None = None,
) -> None:
    # A hash spreads runs that failed together just as a random number would, and keeps the machine pure.
    spread = zlib.crc32(f"{decision.state.spec.run_id}/{decision.state.last_effect}".encode()) / 2**32
    effect.delay = delay * (1 + _JITTER * spread)
    decision.issue(effect)
    failed = effect.failed_listings or (0 if isinstance(effect, Prepare) else effect.failures)
    decision.emit(
        RunEvent.run_retrying, cause=cause, http_status=http_status, attempt=failed + 1, delay=delay, tool=tool
    )
