"""`agent-workers tenants`: what each tenant is allowed."""

from __future__ import annotations

from typing import Annotated, Any, cast

import typer

from agent_core.support.amounts import money
from agent_workers.cli.shared.connection import connect
from agent_workers.cli.shared.options import AsJson, Tenant, refusing_bad_values
from agent_workers.cli.shared.output import remark, say_json
from agent_workers.cli.shared.table import say_table
from agent_workers.ledger import stats, tenants
from agent_workers.ledger.rows import StepStatus
from agent_workers.ledger.tenants import NO_LIMITS, LimitChanges, TenantLimits

app = typer.Typer()

_HEADS = ["TENANT", "SHARE", "MAX RUNNING", "MAX PRIORITY", "MONTHLY COST"]


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, show_default=False)


@app.command("set")
def set_limits(
    name: Annotated[str, typer.Argument(metavar="TENANT", help="The same as --tenant.", show_default=False)] = "",
    share: Annotated[str | None, _option("WEIGHT", "Its weight under a backlog. Default: 1.")] = None,
    max_running: Annotated[str | None, _option("N", "The most steps that it may run at once.")] = None,
    max_priority: Annotated[str | None, _option("high|normal|low", "A run that asks for more gets this.")] = None,
    monthly_cost: Annotated[str | None, _option("DOLLARS", "What it may spend in a month, in UTC.")] = None,
    tenant: Tenant = "",
) -> None:
    """Change a tenant's limits. Those that you leave out stay, and `none` restores a default."""
    if name and tenant and name != tenant:
        raise typer.BadParameter(f"Name one tenant, not both {name!r} and {tenant!r}.")
    given = {"share": share, "max_running": max_running, "max_priority": max_priority, "monthly_cost": monthly_cost}
    texts = {limit: text.strip().lower() for limit, text in given.items() if text is not None}
    if not texts:
        raise typer.BadParameter("Give --share, --max-running, --max-priority or --monthly-cost.")
    with connect(name or tenant) as backend, refusing_bad_values():
        changes = {limit: None if text == "none" else text for limit, text in texts.items()}
        limits = backend.set_limits(cast("LimitChanges", changes))
    say_table(_HEADS, [_cells(backend.tenant, limits)])


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants that have limits or open steps, with how many steps run and how many wait for a slot."""
    with connect("") as backend:
        limits, counts = tenants.limits_by_tenant(backend.ledger), stats.steps_by_tenant(backend.ledger)
    found = [
        (name, limits.get(name, NO_LIMITS), counts[name, StepStatus.running], counts[name, StepStatus.ready])
        for name in sorted({*limits, *(name for name, _ in counts)})
    ]
    if as_json:
        say_json(
            [{"tenant": name, **dict(its), "running": running, "waiting": ready} for name, its, running, ready in found]
        )
    elif found:
        rows = [[*_cells(name, its), f"{running:,}", f"{ready:,}"] for name, its, running, ready in found]
        say_table([*_HEADS, "RUNNING", "WAITING"], rows)
    else:
        remark("No tenant has limits or open steps.")


def _cells(tenant: str, limits: TenantLimits) -> list[str]:
    cost = "none" if limits.monthly_cost is None else money(limits.monthly_cost)
    return [tenant or "(default)", f"{limits.share:g}", str(limits.max_running or "none"), limits.max_priority, cost]
