"""Agents on the local model. It is small, so their prompts are short and their temperature is 0."""

import os

from pydantic import BaseModel

from agent_core import Agent, Claude, LlamaCpp, tool

KIND = {"Claude": Claude, "LlamaCpp": LlamaCpp}[os.environ["LOCAL_MODEL_CLASS"]]


def local_agent(name, **fields):
    model = KIND(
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


BY_EXAMPLE = 'Reply with JSON alone, as in {"country": "Spain", "city": "Madrid"}.'

forecaster = local_agent("forecaster", role="Knows the weather", tools=[get_weather])

AGENTS = [
    forecaster,
    local_agent("talker"),
    local_agent("reader", tools=[read_chapter]),
    # llama.cpp ignores the schema on the Messages API, so there the prompt shows an example.
    local_agent("geographer", response_model=Capital, **({"system_message": BY_EXAMPLE} if KIND is Claude else {})),
    local_agent("support", tools=[refund_order]),
    local_agent("leader", team=[forecaster], system_message="Transfer the user's question to the forecaster."),
]
