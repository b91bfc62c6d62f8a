"""The agent of `agent-workers demo`, which its workers import. The hotel and the bank are made up."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from pathlib import Path

from agent_core import Agent, Model, ModelRequest, Reply, ToolContext, tool
from agent_core.models.by_name import default_model
from agent_core.models.names import chosen_id
from agent_core.testing import ScriptedModel, call
from agent_workers.cli.demo.evidence import Evidence

QUESTION = "Get me a night in Lisbon, and charge my card."

_evidence = Evidence(Path())  # the workers run in the demo's folder


def reserve_room(city: str, context: ToolContext) -> str:
    """Reserve a room for one night, and give its price."""
    _evidence.add_call("tool", "reserve_room", context.idempotency_key)
    return f"Reserved at Casa Azul in {city}, for 95 euros."


@tool(at_most_once=True)
def charge_card(euros: float, context: ToolContext) -> str:
    """Charge the customer's card."""
    _evidence.add_call("tool", "charge_card", context.idempotency_key)
    _evidence.add_charge(euros)
    if len(_evidence.charges) == 1:
        threading.Event().wait()  # the demo kills this worker here, however slow the machine is
    return "Charged."


def list_charges(context: ToolContext) -> str:
    """List the charges on the customer's card."""
    _evidence.add_call("tool", "list_charges", context.idempotency_key)
    return ", ".join(f"{euros:g} euros" for euros in _evidence.charges) or "None."


@dataclass(kw_only=True, eq=False, repr=False)
class _Counted(Model):
    """Notes each request that another model answers. A provider's error and its retry aren't a repeat."""

    model: Model

    async def respond(self, request: ModelRequest) -> Reply:
        reply = await self.model.respond(request)
        name = f"request {1 + sum(message.role == 'assistant' for message in request.messages)}"
        _evidence.add_call("model", name, key=name)
        return reply


def _chosen_model() -> Model:
    if chosen_id():
        return default_model()
    return ScriptedModel(
        call("reserve_room", city="Lisbon"),
        call("charge_card", euros=95),
        call("list_charges"),
        lambda request: f"You have a room at Casa Azul. Your card shows {request.messages[-1].text}.",
    )


_model = _chosen_model()
agent = Agent(
    name="booking",
    model=_Counted(id=_model.id, model=_model),
    tools=[reserve_room, charge_card, list_charges],
    instructions=[
        "Call one tool at a time: reserve a room, then charge its price. Answer in two plain sentences.",
        "If the outcome of a charge is unknown, don't charge again. List the charges to see whether it went through.",
    ],
)
