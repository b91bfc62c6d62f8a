"""Agents on the local model. It is small, so their prompts are short and their temperature is 0."""

import os

from pydantic import BaseModel

import agent_core
from agent_core import Agent, tool


def local_agent(name, **fields):
    model = getattr(agent_core, os.environ["LOCAL_MODEL_CLASS"])(
        id="SmolLM2", base_url=os.environ["LOCAL_MODEL_URL"], api_key="any", temperature=0, max_tokens=200, timeout=600
    )
    return Agent(name=name, model=model, **{"system_message": "You are a helpful assistant.", **fields})


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees and foggy in {city}."


@tool(requires_confirmation=True)
def refund_order(order_id: int) -> str:
    """Refund an order."""
    return f"Order {order_id} was refunded: 42 euros."


def read_chapter(number: int) -> str:
    """Read a chapter of the book."""
    lines = (f"On day {day} the ship sailed {day * 7 % 90} miles, and nothing happened." for day in range(1, 900))
    return f"Chapter {number}. The captain's name is Marlow. {' '.join(lines)}"


class Capital(BaseModel):
    country: str
    city: str


forecaster = local_agent("forecaster", role="Knows the weather", tools=[get_weather])

AGENTS = [
    forecaster,
    local_agent("talker"),
    local_agent("reader", tools=[read_chapter]),
    local_agent("geographer", response_model=Capital),
    local_agent("support", tools=[refund_order]),
    local_agent("leader", team=[forecaster], system_message="Transfer the user's question to the forecaster."),
]
