"""What our workers serve: an agent for each scripted model."""

from agent_core import Agent, OpenAIChat
from benchmarks.scenario import MODELS, lookup

AGENTS = [Agent(name=model, model=OpenAIChat(id=model), tools=[lookup]) for model in MODELS]
