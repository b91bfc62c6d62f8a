"""The models that an agent's runs may use."""

from __future__ import annotations

from agent_core.definition.compaction import Compaction
from agent_core.definition.fields import Definition, is_workflow
from agent_core.definition.team import with_descendants
from agent_core.models.base import Model
from agent_core.models.by_name import as_model, default_model
from agent_core.models.catalogue import has_price


def models_of(agent: Definition) -> list[Model]:
    """The agent's own models, without those of its members."""
    if is_workflow(agent):
        return []
    others = [agent.reasoning_model, agent.parser_model, agent.memory.model if agent.memory else None]
    others += [agent.compaction.model] if isinstance(agent.compaction, Compaction) else []
    given = [agent.model or default_model(), *(agent.fallback_models or ()), *filter(None, others)]
    return [as_model(each) for each in given]


def resolve_model_names(agent: Definition) -> None:
    """Replaces each "provider:id" by its model."""
    for name in ("model", "reasoning_model", "parser_model"):
        setattr(agent, name, as_model(getattr(agent, name), f"Agent's {name}"))
    if any(isinstance(each, str) for each in agent.fallback_models or ()):
        agent.fallback_models = [as_model(each, "A fallback model") for each in agent.fallback_models or ()]
    if agent.memory:
        agent.memory.model = as_model(agent.memory.model, "Memory's model")


def unpriced_model(agent: Definition) -> str | None:
    """The id of a model of unknown price in the agent or its team, if there is one."""
    models = (model for each in with_descendants([agent]) for model in models_of(each))
    return next((model.id for model in models if not has_price(model)), None)


def needs_price(model_id: str) -> ValueError:
    return ValueError(
        f"A cost_budget needs every model's price, and that of {model_id!r} is unknown. "
        "Give the model price=Price(input=..., output=...), in dollars for a million tokens."
    )
