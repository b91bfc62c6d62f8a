"""`agent-workers signal`."""

from __future__ import annotations

from typing import Annotated

import typer

from agent_core.values.shape import clean
from agent_workers.cli.shared.connection import connect
from agent_workers.cli.shared.options import Tenant, refusing_bad_values
from agent_workers.cli.shared.output import say
from agent_workers.gateway.user_input import json_in


def signal(
    key: Annotated[str, typer.Argument(metavar="KEY", help="What the runs gave to wait_for.")],
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="JSON, or else text. Default: null.")] = None,
    tenant: Tenant = "",
) -> None:
    """Wake the runs that wait for a key, now or in the next seven days."""
    text = "null" if value is None else clean(value)  # an argument may hold bytes that aren't UTF-8
    with connect(tenant) as backend, refusing_bad_values():
        backend.signal(key, (json_in(text) or [text])[0])
    say(f"Sent the signal {key}.")
