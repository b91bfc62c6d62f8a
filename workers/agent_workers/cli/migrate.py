"""`agent-workers migrate`."""

from __future__ import annotations

from contextlib import closing

import typer

from agent_core.support.amounts import counted
from agent_core.support.terminal import printable
from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.ledger import history, indexes, texts
from agent_workers.ledger.database import Ledger


def migrate() -> None:
    """Create or upgrade the ledger's tables ahead of a deploy. It is safe to repeat, even while workers run."""
    with closing(Ledger(load_settings().database)) as ledger:
        before = ledger.revision()
        ledger.migrate()
        after = ledger.revision()
        done = "was already at" if before == after else f"went from {before or 'nothing'} to"
        typer.echo(printable(f"The ledger at {ledger.address} {done} revision {after}."))
        if count := texts.fill(ledger):
            typer.echo(f"Stored the text of {counted(count, 'earlier run')} for searches.", err=True)
        if count := history.store_ends(ledger):
            typer.echo(f"Stored the end time of {counted(count, 'earlier run')} for the overview.", err=True)
        for index in indexes.missing(ledger):
            typer.echo(f"Building the index {index.name}. Runs go on meanwhile.", err=True)
            indexes.build(ledger, index)
