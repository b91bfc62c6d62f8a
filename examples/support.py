"""A support agent whose refunds wait for a person's approval.

In one process:

    python examples/support.py "Order 7 arrived broken. Please refund it."

On workers, in two terminals:

    agent-workers dev --agents examples/support.py
    agent-workers run support "Order 7 arrived broken. Please refund it."
"""

import sys
from dataclasses import dataclass

from rich.prompt import Confirm

from agent_core import Agent, ToolContext, tool


@dataclass(frozen=True)
class Order:
    item: str
    cents: int
    status: str


ORDERS = {
    7: Order("teapot", 3400, "delivered"),
    8: Order("kettle", 5900, "in transit"),
}


class Payments:
    """Stands in for a payment provider, which pays once for each key however often it is asked."""

    def __init__(self) -> None:
        self.refunds: dict[str, int] = {}

    def refund(self, cents: int, *, idempotency_key: str) -> None:
        self.refunds.setdefault(idempotency_key, cents)


payments = Payments()


def find_order(order_id: int) -> Order:
    """Look up an order.

    Args:
        order_id: The number on the customer's receipt.
    """
    if order_id not in ORDERS:
        raise LookupError(f"There is no order {order_id}.")
    return ORDERS[order_id]


@tool(requires_confirmation=True, retries=2)
def refund(order_id: int, context: ToolContext) -> str:
    """Refund an order in full.

    Args:
        order_id: The number on the customer's receipt.
    """
    order = find_order(order_id)
    # The key is the same after a retry or a lost worker, so one approval never pays twice.
    payments.refund(order.cents, idempotency_key=context.idempotency_key)
    return f"Refunded {order.cents / 100:.2f} for the {order.item}."


support = Agent(
    name="support",
    description="You help the customers of a kitchenware shop.",
    instructions=["Look an order up before you say anything about it.", "Refund only orders that were delivered."],
    tools=[find_order, refund],
    add_history_to_messages=True,
)


def main(message: str) -> None:
    response = support.run(message)
    while response.is_paused:
        for call in response.tools_requiring_confirmation:
            call.confirmed = Confirm.ask(f"Approve {call}?")
        response = support.continue_run(response)
    print(response.content)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "Order 7 arrived broken. Please refund it.")
