"""`agent-workers keys`: the API keys that the ledger stores."""

from __future__ import annotations

import time
from contextlib import closing
from typing import Annotated

import typer

from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.cli.shared.options import AsJson, Tenant, refusing_bad_values
from agent_workers.cli.shared.output import remark, say, say_json
from agent_workers.cli.shared.table import say_table
from agent_workers.ledger import keys
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.keys import Role

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is. Its answers to pauses record this.")]

_SHOWN = ("tenant", "name", "role", "created_at", "revoked_at")


@app.command()
def create(
    name: Name,
    role: Annotated[Role, typer.Option(help="Reads; also answers pauses; does everything.", case_sensitive=False)],
    tenant: Tenant = "",
) -> None:
    """Print a new key. Only its hash is stored, so it can't be shown again."""
    with _ledger() as ledger, refusing_bad_values():
        print(keys.create(ledger, tenant, name, role))


@app.command("list")
def list_keys(
    with_revoked: Annotated[bool, typer.Option("--all", help="Include the revoked keys.")] = False,
    as_json: AsJson = False,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's. Default: all.")] = None,
) -> None:
    """List the stored keys' names and roles."""
    with _ledger() as ledger:
        found = [key for key in keys.listed(ledger, with_revoked=with_revoked) if tenant in (None, key.tenant)]
    if as_json:
        say_json([{name: getattr(key, name) for name in _SHOWN} for key in found])
    elif found:
        rows = [
            [key.tenant or "(default)", key.name, key.role, *map(_utc, (key.created_at, key.revoked_at))]
            for key in found
        ]
        say_table(["TENANT", "NAME", "ROLE", "CREATED", "REVOKED" if with_revoked else ""], rows)
    else:
        remark("No stored keys.")


@app.command()
def revoke(name: Name, tenant: Tenant = "") -> None:
    """End a key, with its sign-ins and open streams, on every gateway within 5 s."""
    with _ledger() as ledger:
        if not keys.revoke(ledger, tenant, name):
            raise typer.BadParameter(f"Tenant {tenant!r} has no key named {name!r}. See `agent-workers keys list`.")
    say(f"The key {name!r} is revoked.")


@app.command()
def revoke_tokens() -> None:
    """End all tenants' browser tokens, whoever made them, on every gateway within 5 s."""
    with _ledger() as ledger:
        keys.revoke_tokens(ledger)
    say("All tokens are revoked.")


def _ledger() -> closing[Ledger]:
    return closing(Ledger(load_settings().database))


def _utc(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))
