"""`agent-workers usage`."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from agent_core.support.amounts import money
from agent_workers.cli.shared.connection import connect
from agent_workers.cli.shared.csv_rows import csv_row
from agent_workers.cli.shared.options import AsJson, refusing_bad_values
from agent_workers.cli.shared.output import remark, say_json
from agent_workers.cli.shared.table import say_table
from agent_workers.inspection.wording import cost_in_words
from agent_workers.ledger.usage import report
from agent_workers.times import read_time
from agent_workers.views import UsageRow

By = Literal["agent", "user", "model", "tag", "day", "tenant"]


def usage(
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="From this date, time or age, such as 2030-01-01 or 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Up to this, and not including it.")] = None,
    by: Annotated[By, typer.Option(help="What each row is for.")] = "agent",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
    all_tenants: Annotated[bool, typer.Option("--all-tenants", help="Add all tenants up.")] = False,
    tenant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this tenant's. Without it, --by tenant lists them all.")
    ] = None,
) -> None:
    """Show the runs, tokens and cost of a period."""
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    if all_tenants and tenant is not None:
        raise typer.BadParameter("Give --tenant or --all-tenants, not both.")
    whose = tenant if all_tenants or by == "tenant" else tenant or ""
    with connect("") as backend, refusing_bad_values():
        start = None if since is None else read_time("--since", since)
        end = None if until is None else read_time("--until", until)
        rows = report(backend.ledger, whose, start, end, by)
    if as_json:
        say_json([row.model_dump() for row in rows])
        return
    if as_csv:
        _print_csv(rows)
    elif rows:
        _print_table(rows, by)
    else:
        remark("No usage." if whose != "" else "No usage. For other tenants, give --tenant or --by tenant.")
    for row in rows:
        if row.known_cost:
            remark(f"{_name(row)}: some requests have no known cost. The others cost {money(row.known_cost)}.")


def _print_table(rows: list[UsageRow], by: str) -> None:
    cells = [
        [_name(row), f"{row.runs:,}", f"{row.input_tokens:,}", f"{row.output_tokens:,}", cost_in_words(row.cost)]
        for row in rows
    ]
    say_table([by.upper(), "RUNS", "INPUT TOKENS", "OUTPUT TOKENS", "COST"], cells, right=range(1, 5))


def _name(row: UsageRow) -> str:
    return "(none)" if row.key is None else row.key or "(default)"


def _print_csv(rows: list[UsageRow]) -> None:
    print(csv_row(["key", "runs", "input_tokens", "output_tokens", "cost"]))
    for row in rows:
        print(csv_row([row.key, row.runs, row.input_tokens, row.output_tokens, row.cost]))
