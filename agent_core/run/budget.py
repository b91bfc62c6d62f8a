"""How many tokens, dollars, model calls and seconds a run may use. A caller can only tighten the agent's bounds."""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.errors import BudgetExceeded, LimitExceeded, RunTimeout
from agent_core.support.amounts import money
from agent_core.values.failure import Failure
from agent_core.values.limits import Limits
from agent_core.values.outcomes import Halt
from agent_core.values.state import RunState
from agent_core.values.waits import as_limit


def tokens_left(agent: Definition, state: RunState) -> int | None:
    """The tokens that remain under the tighter budget, or None if there is no budget. Negative if overspent."""
    budgets = [budget for budget in (agent.token_budget, state.spec.token_budget) if budget is not None]
    return min(budgets) - (state.tokens - state.allowance_from[0]) if budgets else None


def dollars_left(agent: Definition, state: RunState) -> float | None:
    """Like `tokens_left`, for the cost budget."""
    budgets = [budget for budget in (agent.cost_budget, state.spec.cost_budget) if budget is not None]
    return round(min(budgets) - _dollars_used(state), 12) if budgets else None


def overspent(agent: Definition, state: RunState) -> Failure | None:
    """The failure of a run that has passed one of its budgets."""
    if (tokens := tokens_left(agent, state)) is not None and tokens < 0:
        used = state.tokens - state.allowance_from[0]
        return Failure.of(BudgetExceeded(f"The run used {used:,} tokens; its budget is {used + tokens:,}."))
    if (dollars := dollars_left(agent, state)) is not None and dollars < 0:
        cost = _dollars_used(state)
        return Failure.of(BudgetExceeded(f"The run cost {money(cost)}; its budget is {money(cost + dollars)}."))
    return None


def too_many_model_calls(state: RunState, limits: Limits) -> Failure | None:
    """The failure of a run that may make no further model call."""
    made = state.model_calls - state.allowance_from[1]
    try:
        limits.check("max_model_calls", "The run's number of model calls", made + 1)
    except LimitExceeded as error:
        return Failure.of(error)
    return None


def renew(state: RunState) -> None:
    """Gives a retried run its budgets and its limit of model calls afresh."""
    state.allowance_from, state.dollars_at_retry = (state.tokens, state.model_calls), state.dollars or None


def _dollars_used(state: RunState) -> float:
    return state.dollars - (state.dollars_at_retry or 0)


def time_allowed(agent: Definition, state: RunState) -> float | None:
    timeouts = map(as_limit, (agent.run_timeout, state.spec.timeout))
    return min((timeout for timeout in timeouts if timeout is not None), default=None)


def timed_out(seconds: float) -> Halt:
    return Halt(failure=Failure.of(RunTimeout(f"The run took longer than its timeout of {seconds:g} s.")))
