"""An agent that needs no model key, to prove a deployment. Its model is a script; its tool really runs.

    agent-workers dev --agents examples/keyless.py
    agent-workers run counter "How many words are these?"

docker-compose.yml and deploy/kubernetes serve it until they are given agents of your own.
"""

from agent_core import Agent
from agent_core.testing import ScriptedModel, call


def count_words(text: str) -> int:
    """Count the words of a text."""
    return len(text.split())


counter = Agent(
    name="counter",
    model=ScriptedModel(
        lambda request: call("count_words", text=request.messages[-1].text),
        lambda request: f"Words in your message: {request.messages[-1].text}.",
        seconds_per_word=0.05,
    ),
    tools=[count_words],
    monitoring=True,
)
