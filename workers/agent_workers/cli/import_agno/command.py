"""The arguments of `agent-workers import-agno`, and its report."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from agent_core.support.amounts import counted
from agent_core.values.options import check_name
from agent_workers.cli.import_agno.copying import Tally, copy_table
from agent_workers.cli.import_agno.plan import Destination, Source, plan
from agent_workers.cli.shared.options import Tenant, refusing_bad_values
from agent_workers.cli.shared.output import one_line, remark, say
from agent_workers.cli.shared.table import say_table

_LEFT_SOMETHING = 3
_LONGEST_LINE = 600


def _option(name: str, metavar: str, meaning: str) -> Any:
    return typer.Option(name, metavar=metavar, help=meaning, show_default=False)


def import_agno(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Agno's SQLite file or PostgreSQL URL.")],
    destination: Annotated[
        str | None,
        typer.Argument(metavar="DESTINATION", help="The file or URL of your agents' stores. Default: the ledger."),
    ] = None,
    tables: Annotated[
        list[str] | None,
        _option("--table", "NAME[=NEW]", "Copy only this table, to NEW in DESTINATION if given. May be repeated."),
    ] = None,
    schema: Annotated[str | None, _option("--schema", "NAME", "SOURCE's schema on PostgreSQL. Default: ai.")] = None,
    to_schema: Annotated[str | None, _option("--to-schema", "NAME", "DESTINATION's schema. Default: ai.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report what would happen, and write nothing.")] = False,
    tenant: Tenant = "",
) -> None:
    """Copy Agno 1.7's sessions and memories. It never writes to the source, and is safe to repeat.

    It names all that it leaves, and then exits with 3.
    """
    with refusing_bad_values():
        if tenant:
            check_name("The tenant", tenant)
        reader, writer = Source(source, schema), Destination(destination, to_schema, tenant, dry_run)
    with reader, writer:
        with refusing_bad_values():
            jobs = plan(reader, writer, tables or [])
        remark(f"{'Checking what would be copied' if dry_run else 'Copying'} from {reader} to {writer}.")
        tallies = [copy_table(job, _say_left) for job in jobs]
    _say_totals(tallies)
    if dry_run:
        remark("This was a dry run: nothing was written.")
    if named := sum(tally.remarks for tally in tallies):
        remark(f"Left {counted(named, 'thing')}, each named above with the reason.", "yellow")
        raise typer.Exit(_LEFT_SOMETHING)


def _say_left(what: str, reason: str) -> None:
    say(one_line(f"Left {what}: {reason}", _LONGEST_LINE))


def _say_totals(tallies: list[Tally]) -> None:
    rows = [[tally.table, tally.holds, tally.into, *(f"{count:,}" for count in tally.counts)] for tally in tallies]
    say_table(["TABLE", "HOLDS", "INTO", "COPIED", "UPDATED", "ALREADY THERE", "LEFT"], rows, right=range(3, 7))
