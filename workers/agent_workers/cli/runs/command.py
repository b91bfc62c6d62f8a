"""The commands of `agent-workers runs`, in the order of its help."""

import typer

from agent_workers.cli.runs.bulk import cancel_all, prune, retry_all
from agent_workers.cli.runs.reading import export, list_runs, show, watch
from agent_workers.cli.runs.steering import approve, cancel, fork, reject, retry, send

app = typer.Typer()
app.command("list")(list_runs)
for command in show, export, watch, cancel, approve, reject, send, retry, fork, retry_all, cancel_all, prune:
    app.command()(command)
