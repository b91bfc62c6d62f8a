"""Pays expenses. Only those above 500 euros wait for a person, and one that nobody answers in a day is declined.

In one process:

    python examples/expenses.py "Pay Ann 900 euros for her flight."

On workers, in two terminals:

    agent-workers dev --agents examples/expenses.py
    agent-workers run expenses "Pay Ann 900 euros for her flight."
"""

import sys
from datetime import timedelta

from rich.prompt import Confirm
from rich.text import Text

from agent_core import Agent, ToolContext, tool

transfers: dict[str, tuple[str, float]] = {}
"""Stands in for a bank, which pays once for each key however often it is asked."""


@tool(requires_confirmation=lambda euros: euros > 500, expires_after=timedelta(days=1))
def reimburse(employee: str, euros: float, context: ToolContext) -> str:
    """Pay an employee back."""
    transfers.setdefault(context.idempotency_key, (employee, euros))
    return f"Paid {euros:.2f} euros to {employee}."


expenses = Agent(
    name="expenses",
    instructions="Reimburse the expense in one payment. If that is declined, say why and stop.",
    tools=[reimburse],
    tool_call_limit=1,  # or the model could get under the threshold by paying in parts
)


def main(message: str) -> None:
    response = expenses.run(message)
    while response.is_paused:
        for call in response.tools_requiring_confirmation:
            call.confirmed = Confirm.ask(Text(f"Approve {call}?"))
        response = expenses.continue_run(response)
    print(response.content)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "Pay Ann 900 euros for her flight.")
