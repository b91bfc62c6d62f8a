# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "agno==1.7.12",
#     "openai==3.76.1",
# ]
# ///
"""Workload E for Agno 1.7: no storage, and one shared HTTP client."""

import openai
from agno.agent import Agent
from agno.models.openai import OpenAIChat

from benchmarks.in_process import lookup, measure
from benchmarks.scenario import TWO_CALLS

model = OpenAIChat(id=TWO_CALLS, http_client=openai.DefaultAsyncHttpxClient())


def build():
    return Agent(model=model, tools=[lookup], telemetry=False)


async def run(_, prompt):
    # An Agno agent holds its session, so each run gets a new one.
    return (await build().arun(prompt)).content


if __name__ == "__main__":
    measure(("agno", "openai"), "from agno.agent import Agent; from agno.models.openai import OpenAIChat", build, run)
