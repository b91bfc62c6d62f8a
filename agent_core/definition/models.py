"""The models that an agent's runs may use."""

from __future__ import annotations

from agent_core.definition.compaction import Compaction
from agent_core.definition.fields import Definition, is_workflow
from agent_core.definition.team import with_descendants
from agent_core.models.base import Model
from agent_core.models.catalogue import has_price
from agent_core.models.default import default_model


def models_of(agent: Definition) -> list[Model]:
    """The agent's own models, without those of its members."""
    if is_workflow(agent):
        return []
    others = [agent.reasoning_model, agent.parser_model, agent.memory.model if agent.memory else None]
    others += [agent.compaction.model] if isinstance(agent.compaction, Compaction) else []
    return [agent.model or default_model(), *(agent.fallback_models or ()), *filter(None, others)]


def unpriced_model(agent: Definition) -> str | None:
    """The id of a model of unknown price in the agent or its team, if there is one."""
    models = (model for each in with_descendants([agent]) for model in models_of(each))
    return next((model.id for model in models if not has_price(model)), None)


def needs_price(model_id: str) -> ValueError:
    return ValueError(
        f"A cost_budget needs every model's price, and that of {model_id!r} is unknown. "
        "Give the model price=Price(input=..., output=...), in dollars for a million tokens."
    )
