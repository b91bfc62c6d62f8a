"""How many tokens and seconds a run may use. A caller can only tighten the agent's own bounds."""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.errors import RunTimeout
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Halt
from agent_core.values.state import RunState


def tokens_left(agent: Definition, state: RunState) -> int | None:
    """The tokens that remain under the tighter budget, or None if there is no budget. Negative if overspent."""
    budgets = [budget for budget in (agent.token_budget, state.spec.token_budget) if budget is not None]
    return min(budgets) - (state.tokens - state.allowance_from[0]) if budgets else None


def time_allowed(agent: Definition, state: RunState) -> float | None:
    return min((timeout for timeout in (agent.run_timeout, state.spec.timeout) if timeout is not None), default=None)


def timed_out(seconds: float) -> Halt:
    return Halt(failure=Failure.of(RunTimeout(f"The run took longer than its timeout of {seconds:g} s.")))
