"""Which gate an effect must pass, and what it costs there."""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.perform.scope import Scope
from agent_core.run.conversation import BYTES_IN_A_TOKEN
from agent_core.run.gates import model_gate
from agent_core.run.phases import model_for
from agent_core.values.effects import CallModel, CallTool, Effect
from agent_core.values.gate import Gate
from agent_core.values.outcomes import Compacted, ModelFailed, ModelReplied, Outcome
from agent_core.values.state import RunState


def gate_of(agent: Definition, state: RunState, effect: Effect) -> Gate | None:
    if isinstance(effect, CallModel):
        return model_gate(model_for(agent, state, effect))
    return state.call(effect.call_id).gate if isinstance(effect, CallTool) else None


def estimated_tokens(gate: Gate, scope: Scope) -> int:
    """The tokens to reserve for a request. Capped at the limit for one minute, so that even a huge request can pass."""
    if not gate.tokens_per_minute:
        return 0
    return min(1 + scope.conversation().size // BYTES_IN_A_TOKEN, gate.tokens_per_minute)


def used_tokens(outcome: Outcome) -> int:
    spent = outcome.spent if isinstance(outcome, ModelReplied | ModelFailed | Compacted) else None
    return spent.usage.total_tokens if spent else 0
