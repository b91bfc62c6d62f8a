"""Workload E for this project. An agent holds no run's state, so one serves every run."""

from agent_core import Agent, OpenAIChat
from benchmarks.in_process import lookup, measure
from benchmarks.scenario import TWO_CALLS

model = OpenAIChat(id=TWO_CALLS)


def build():
    return Agent(model=model, tools=[lookup])


async def run(agent, prompt):
    return (await agent.arun(prompt)).content


if __name__ == "__main__":
    measure(("agent-core-workers", "openai"), "from agent_core import Agent, OpenAIChat", build, run)
