"""The `runs` commands that act on many runs."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from agent_core.support.amounts import counted
from agent_workers.cli.runs.filter_options import takes_filters
from agent_workers.cli.shared.connection import connect
from agent_workers.cli.shared.options import Tenant, refusing_bad_values
from agent_workers.cli.shared.output import remark, say
from agent_workers.filters import read_some_filters
from agent_workers.ledger.bulk import Action
from agent_workers.times import read_age

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]


@takes_filters
def retry_all(*, yes: Yes = False, tenant: Tenant = "", **filters: Any) -> None:
    """Retry the failed runs that match. It shows their number first, and asks."""
    _act_on_all("retry", filters, tenant, yes)


@takes_filters
def cancel_all(*, yes: Yes = False, tenant: Tenant = "", **filters: Any) -> None:
    """Cancel the unfinished runs that match. It shows their number first, and asks."""
    _act_on_all("cancel", filters, tenant, yes)


def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 90m, 12h, 30d or 4w.")],
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="Every tenant's runs.")] = False,
    tenant: Tenant = "",
) -> None:
    """Delete the runs that ended longer ago than --older-than. Their sessions stay."""
    try:
        age = read_age(older_than)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--older-than") from None
    if all_tenants and tenant:
        raise typer.BadParameter("Give --tenant or --all-tenants, not both.")
    with connect(tenant) as backend:
        deleted = backend.prune(age.total_seconds(), all_tenants=all_tenants)
    say(f"Deleted {counted(deleted, 'run')}.")


def _act_on_all(action: Action, filters: dict[str, Any], tenant: str, yes: bool) -> None:
    kind, done = ("failed run", "Retried") if action == "retry" else ("unfinished run", "Cancelled")
    with refusing_bad_values():
        filters = read_some_filters(filters)
    with connect(tenant) as backend:
        count, as_counted = backend.count_for(action, filters)
        say(f"Found {counted(count, kind)} to {action}.")
        if not count:
            return
        if not (yes or _agrees(f"{action.capitalize()} {counted(count, 'run')}?")):
            remark("Nothing was changed. To act without being asked, pass --yes.")
            raise typer.Exit(1)
        say(f"{done} {counted(backend.act_on_all(action, filters, as_counted), 'run')}.")


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False
