"""The agents of `agent-workers demo`, which its workers import. The tools' answers are made up."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from agent_core import Agent, Model, ModelProviderError, ModelRequest
from agent_core.models.names import chosen_id
from agent_core.testing import ScriptedModel, call

GUIDE_QUEUE = "guides"
QUESTION = "Plan a weekend in Lisbon: weather, flight, hotel, and a tip from the guide."


def weather(city: str) -> str:
    """Give the weekend's forecast for a city."""
    time.sleep(1.0)
    return f"Sunny in {city}, 23 °C"


def flights(city: str) -> str:
    """Find the best flight to a city."""
    time.sleep(1.4)
    return f"Friday at 18:40 to {city}, €142 return"


def hotels(city: str) -> str:
    """Find the best hotel in a city."""
    time.sleep(1.2)
    return f"Casa Azul in {city}'s old town, €95 a night"


def sights(city: str) -> str:
    """Name what is worth seeing in a city."""
    time.sleep(0.6)
    return f"The castle of {city}, quiet before 10:00"


def team(*, scripted: bool) -> Agent:
    """The planner, with its guide. Unless their replies are scripted, they have the default model."""

    def model(*script: Any) -> Model | None:
        return ScriptedModel(*map(_after_a_delay, script), seconds_per_word=0.06) if scripted else None

    guide = Agent(
        name="guide",
        role="Knows what to see in a city",
        model=model(call("sights", city="Lisbon"), "See the castle before 10:00, while it is quiet."),
        tools=[sights],
        instructions="Look up the sights, then give one tip in one sentence.",
        queue=GUIDE_QUEUE,
    )
    return Agent(
        name="planner",
        model=model(
            [call(tool, city="Lisbon") for tool in ("weather", "flights", "hotels")],
            ModelProviderError("429 Too Many Requests", 429),
            call("transfer_task_to_guide", task_description="What should I see in Lisbon?", expected_output="One tip"),
            "Lisbon will be sunny, at 23 °C. Fly out on Friday at 18:40 (€142 return) and stay at Casa Azul in the old "
            "town (€95 a night). The guide's tip: see the castle before 10:00, while it is quiet.",
        ),
        tools=[weather, flights, hotels],
        team=[guide],
        instructions="Call the three tools at once, then ask the guide, then answer in three plain sentences.",
        retries=3,
        delay_between_retries=2,
        exponential_backoff=True,
    )


def _after_a_delay(reply: Any) -> Callable[[ModelRequest], Awaitable[Any]]:
    """A scripted reply that takes about as long to begin as a real one."""

    async def respond(_: ModelRequest) -> Any:
        await asyncio.sleep(0.4)
        return reply

    return respond


AGENTS = [team(scripted=not chosen_id())]
