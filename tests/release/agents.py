"""The agents whose runs are kept in `stored/`. Their names and tools must stay as they are."""

import threading

from agent_core import Agent, Image, Memory, tool
from agent_core.testing import ScriptedModel, call

PICTURE = Image(content=b"\x89PNG not really", format="png")
may_finish = threading.Event()


@tool(requires_confirmation=True)
def refund(agent, order: int) -> str:
    return f"Refunded order {order} in {agent.session_state['currency']}"


def pack(agent, item: str) -> str:
    agent.session_state["packed"] = [item]
    return f"Packed {item}"


def ship(agent) -> str:
    may_finish.wait()
    return f"Shipped {agent.session_state['packed'][0]}"


def last_words(request):
    return request.messages[-1].text


def take_notes(request):
    return call("add_memory", memory="Likes tea") if request.tools else {"summary": "About tea", "topics": ["tea"]}


def refunds(**options):
    billing = Agent(
        name="billing",
        model=ScriptedModel(call("refund", order=7), last_words),
        tools=[refund],
        session_state={"currency": "EUR"},
    )
    handoff = call("transfer_task_to_billing", task_description="Refund order 7", expected_output="A receipt")
    return Agent(name="refunds", model=ScriptedModel(handoff, last_words), team=[billing], **options)


def on_workers():
    chat = Agent(
        name="chat",
        model=ScriptedModel("Noted"),
        memory=Memory(model=ScriptedModel(take_notes)),
        enable_user_memories=True,
        enable_session_summaries=True,
        add_history_to_messages=True,
    )
    model = ScriptedModel(call("pack", item="tea"), call("ship"), last_words)
    return [chat, refunds(), Agent(name="shipping", model=model, tools=[pack, ship])]
