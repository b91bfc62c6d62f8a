"""Emails a supplier, and waits three days for the reply. Meanwhile the run holds no worker, and outlives them all.

A wait for a signal needs workers. In two terminals:

    agent-workers dev --agents examples/supplier.py
    python examples/supplier.py tea
"""

import sys
from datetime import timedelta

from agent_core import ToolContext, workflow
from agent_workers import Client

outbox: dict[str, str] = {}
"""Stands in for a mail service, which sends one email for each key however often it is asked."""


def send_email(text: str, context: ToolContext) -> None:
    outbox.setdefault(context.idempotency_key, text)


@workflow
def get_quote(item: str, context: ToolContext) -> str:
    """Ask the supplier what an item costs."""
    # The function starts again from here when its wait ends. The step keeps the email from being sent again.
    context.step("email", send_email, f"What does {item} cost? Our reference is {context.run_id}.", context)
    try:
        reply = context.wait_for(f"reply:{context.run_id}", timeout=timedelta(days=3))
    except TimeoutError:
        return f"The supplier didn't answer about {item}."
    return f"The supplier offers {item} for {reply['euros']} euros."


def on_reply(client: Client, reference: str, euros: float) -> None:
    """Call this from whatever receives your mail."""
    client.signal(f"reply:{reference}", {"euros": euros})


def main(client: Client, item: str) -> None:
    run = client.submit(get_quote, item)
    on_reply(client, run.run_id, float(input(f"You are the supplier. How many euros for {item}? ")))
    print(run.result().content)


if __name__ == "__main__":
    with Client() as connected:
        main(connected, " ".join(sys.argv[1:]) or "tea")
