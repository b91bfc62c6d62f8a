"""Agents with scripted models, and a short way to read what a model was sent."""

from dataclasses import dataclass

from agent_core import Agent, ModelProviderError, ModelRequest, ToolCall
from agent_core.testing import ScriptedModel, call


def make(*script, **options):
    return Agent(**{"name": "Ada", "model": ScriptedModel(*script), **options})


@dataclass
class Sent:
    request: ModelRequest

    def __getattr__(self, name):
        return getattr(self.request, name)

    @property
    def roles(self):
        return [message.role for message in self.messages]

    @property
    def texts(self):
        return [message.text for message in self.messages]

    @property
    def text(self):
        return "\n".join(self.texts)

    @property
    def system(self):
        return self.texts[0] if self.roles[0] == "system" else ""

    @property
    def results(self):
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def tools(self):
        return {each["function"]["name"]: each["function"] for each in self.request.tools}


def sent(who, index=-1):
    """A request to a model, or to an agent's model: by default the latest."""
    return Sent(getattr(who, "model", who).requests[index])


def in_order(text, *needles):
    places = [text.index(needle) for needle in needles]
    return places == sorted(places)


def outage(status=503, **options):
    return ModelProviderError("The model is down.", status, **options)


def breaks_after(text, error=None):
    """A reply whose stream breaks once `text` is out."""

    def reply(request):
        if request.on_text:
            request.on_text(text)
        return error or outage()

    return reply


def transfer(member, task="Do it", **more) -> ToolCall:
    return call(f"transfer_task_to_{member}", task_description=task, expected_output="A line", **more)


def steps(*titles, then="final_answer"):
    return {"reasoning_steps": [{"title": title, "result": f"{title} holds", "next_action": then} for title in titles]}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def buy(agent, item: str) -> str:
    agent.session_state.setdefault("cart", []).append(item)
    return ", ".join(agent.session_state["cart"])


def shopper(request):
    """Buys what the user names, then reads out the cart."""
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("buy", item=last.text)
