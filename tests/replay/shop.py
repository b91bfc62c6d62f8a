"""The agents whose run is kept in `version-1.json`. Their names and tools must stay as they are."""

from agent_core import Agent, File, ToolContext, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import outage, transfer


def find_order(agent, order_id: int) -> str:
    agent.session_state["seen"].append(order_id)
    return f"Order {order_id} cost 40 {agent.session_state['currency']}."


def wait_for_parcel(order_id: int, context: ToolContext) -> list:
    context.step("label", str, order_id)
    return [f"Back {context.wait_for(f'parcel-{order_id}')}.", File(content=b"label", filename="label.txt")]


@tool(requires_confirmation=True)
def refund(order_id: int, amount: float) -> str:
    return f"Refunded {amount:g} for order {order_id}."


def shop():
    billing = Agent(
        name="billing", model=ScriptedModel(call("refund", order_id=7, amount=400), "Paid."), tools=[refund]
    )
    model = ScriptedModel(
        ["Let me look.", call("find_order", order_id=7), call("wait_for_parcel", order_id=7)],
        outage(),
        transfer("billing", "Refund order 7"),
        "Your 40 € are on their way.",
    )
    return Agent(
        name="shop",
        model=model,
        instructions="Be brief.",
        tools=[find_order, wait_for_parcel],
        team=[billing],
        session_state={"seen": [], "currency": "USD"},
        retries=1,
        delay_between_retries=0,
    )


def complain(client):
    """Gives the finished run."""
    client.signal("parcel-7", "on Monday")
    run = client.submit("shop", "Refund order 7.", user_id="u1", tags=["web"], session_state={"currency": "EUR"})
    [waiting] = run.result(60).tools_requiring_confirmation
    waiting.confirmed, waiting.confirmed_by, waiting.tool_args = True, "finance", {"order_id": 7, "amount": 40}
    run.resume([waiting]).result(60)
    return run
