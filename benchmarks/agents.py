"""What our workers serve: an agent for each scripted model, and the workflow."""

from agent_core import Agent, OpenAIChat, ToolContext, workflow
from benchmarks.scenario import MODELS, STEPS, add_one, lookup


@workflow
def ten_steps(prompt: str, context: ToolContext) -> str:
    count = 0
    for _ in range(STEPS):
        count = context.step("add_one", add_one, count)
    return f"done {count}"


AGENTS = [*(Agent(name=model, model=OpenAIChat(id=model), tools=[lookup]) for model in MODELS), ten_steps]
