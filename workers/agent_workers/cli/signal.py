"""`agent-workers signal`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from agent_core import UserInputField
from agent_workers.cli.shared.options import Tenant, connect, refusing_bad_values
from agent_workers.cli.shared.output import say
from agent_workers.cli.shared.pauses import fill


def signal(
    key: Annotated[str, typer.Argument(metavar="KEY", help="What the runs gave to wait_for.")],
    value: Annotated[str | None, typer.Argument(metavar="[VALUE]", help="JSON, or else text. Default: null.")] = None,
    tenant: Tenant = "",
) -> None:
    """Wake the runs that wait for a key, now or in the next seven days."""
    given = UserInputField(name="VALUE", field_type=Any)
    if value is not None:
        fill(given, value)
    with connect(tenant) as backend, refusing_bad_values():
        backend.signal(key, given.value)
    say(f"Sent the signal {key}.")
