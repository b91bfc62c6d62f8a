"""`agent-workers runs`: finding runs, and steering them."""

from __future__ import annotations

import sys
import time
from typing import Annotated, Any, Literal

import typer
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from agent_core import Conflict, RunStatus
from agent_core.local.printing import message_text
from agent_core.support.amounts import counted
from agent_core.support.keywords import shows_keywords
from agent_core.values.response import CUT_SHORT, as_text
from agent_core.values.usage import total_usage
from agent_workers.cli.shared.answers import chosen_calls, give_inputs, give_result, send_answers
from agent_workers.cli.shared.fleet_check import check_fleet
from agent_workers.cli.shared.following import follow
from agent_workers.cli.shared.options import AsJson, RunId, Tenant, connect, refusing_bad_values
from agent_workers.cli.shared.output import error_fields, one_line, out, remark, runs_command, say, say_json
from agent_workers.cli.shared.pauses import decide, describe_pause
from agent_workers.cli.shared.saving import OutputDir, make_folder, save_files
from agent_workers.cli.shared.tree import STATUS_STYLES, TreeDrawing
from agent_workers.client.request import RunRequest
from agent_workers.filters import FILTERS, Flag, read_filters, read_some_filters
from agent_workers.inspection.export import as_file
from agent_workers.inspection.wording import cost_in_words, describe_waits, duration, with_cost
from agent_workers.ledger.bulk import Action
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.times import read_age
from agent_workers.views import RunInfo

app = typer.Typer()

Status = Literal["pending", "running", "paused", "completed", "cancelled", "error"]
Call = Annotated[str | None, typer.Option(metavar="ID", help="Answer only this tool call. Default: all that wait.")]
Note = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Stored with the call. The model reads it if you reject.")
]

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]


def _option(flag: Flag) -> object:
    option = typer.Option(flag.name, metavar=flag.metavar, help=flag.help, case_sensitive=False)
    if flag.name == "--status":
        return Annotated[Status | None, option]
    return Annotated[str | None, option] if flag.metavar else Annotated[bool | None, option]


_takes_filters = shows_keywords({name: _option(flag) for name, flag in FILTERS.items()})


@app.command("list")
@_takes_filters
def list_runs(
    *,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many runs to list.")] = 20,
    before: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Only those older than this run.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = "",
    **filters: Any,
) -> None:
    """List runs, newest first."""
    with refusing_bad_values():
        filters = read_filters(filters)
    with connect(tenant) as backend:
        found = backend.search(limit=limit, before=before, **filters)
    if as_json:
        say_json([info.to_dict() for info in found])
        return
    if not found:
        remark("No runs.")
        return
    rows = [["RUN", "AGENT", "STATUS", "CREATED", "MESSAGE"]]
    rows += [
        [each.run_id, each.agent, each.status.name, _created(each, "%b %d %H:%M"), message_text(each.message)]
        for each in found
    ]
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)][:-1]
    room = max(out.width - sum(widths), 8) if out.is_terminal else 80  # ids are never cut, so that they can be copied
    for row in rows:
        styles = ("", "", STATUS_STYLES.get(row[2], ""), "dim")
        cells = [(set_cell_size(cell, width), style) for cell, width, style in zip(row, widths, styles, strict=False)]
        out.print(
            Text.assemble(*cells, one_line(row[-1], room), style="bold" if row is rows[0] else ""), soft_wrap=True
        )


@app.command()
def show(run_id: RunId, as_json: AsJson = False, output_dir: OutputDir = None, tenant: Tenant = "") -> None:
    """Draw a run's steps, with their workers and times, and say what it waits for."""
    with connect(tenant) as backend:
        tree, result, files = TreeDrawing(backend, run_id), backend.wait(run_id, 0), backend.files(run_id)
        waits, waiting = backend.waiting_for(run_id), backend.paused_calls(run_id)
        if output_dir:
            make_folder(output_dir)
            save_files(backend, run_id, output_dir)
    info, response, failure = tree.info, result.response, result.failure
    if as_json:
        ending = {
            "content": response.content,
            "awaiting": [tool.to_dict() for tool in response.tools if tool.is_paused],
        }
        ending |= {"finish_reason": response.finish_reason, "reasoning_content": response.reasoning_content}
        ending["waiting_for"] = [wait.to_dict() for wait in waits]
        error = error_fields(failure) if failure else None
        say_json(tree.to_dict() | ending | {"files": [file.to_dict() for file in files], "error": error})
        return

    _print_field("Run", info.run_id)
    _print_field("Session", info.session_id)
    _print_field("User", info.user_id)
    _print_field("Version", info.version)
    _print_field("Fork of", info.forked_from and f"{info.forked_from}, at its request #{info.forked_at}")
    for fork_id in info.forks:
        _print_field("Fork", fork_id)
    _print_field("Created", _created(info, "%Y-%m-%d %H:%M:%S %Z"))
    _print_field("Elapsed", duration(tree.elapsed))
    _print_field("Message", one_line(message_text(info.message), 200))
    out.print("", tree, "", sep="\n")
    for model, used in tree.usage.items():
        tokens = f"{counted(used.input_tokens, 'token')} in, {used.output_tokens:,} out"
        _print_field("Usage", with_cost(f"{model}: {counted(used.requests, 'request')}, {tokens}", used.cost))
    _print_field("Cost", tree.usage and cost_in_words(total_usage(tree.usage).cost))
    for file in files:
        _print_field("File", file)
    for phrase in describe_waits(waits, tree.now):
        _print_field("Waiting", phrase)
    for tool in waiting:
        _print_field("Paused", f"{describe_pause(tool)} (call {tool.tool_call_id})")
    for line in tree.describe_unfinished():
        _print_field("Call", line)
    _print_field("Error", failure and failure.text)
    _print_field(
        "Answer" if info.status is RunStatus.completed else "So far", one_line(as_text(response.content), 1000)
    )
    _print_field("Warning", response.finish_reason == "length" and CUT_SHORT)
    if (waiting or failure) and not info.parent_run_id:
        _print_field("Next", runs_command("approve" if waiting else "retry", run_id, tenant))


@app.command()
def export(run_id: RunId, tenant: Tenant = "") -> None:
    """Print the whole run as one JSON document, without credentials, for `replay` in a test."""
    with connect(tenant) as backend:
        document = backend.export(run_id)
    # Escapes keep the file valid JSON where standard output has another encoding, as it does on Windows.
    sys.stdout.write(as_file(document, only_ascii=sys.stdout.encoding.lower() != "utf-8"))


@app.command()
def watch(run_id: RunId, tenant: Tenant = "") -> None:
    """Follow a run from its start, as `run` does. Ctrl-C leaves it going."""
    with connect(tenant) as backend:
        if parent := backend.info(run_id).parent_run_id:
            raise Conflict(f"Run {run_id} is a team member's or a child. Watch the run above it, {parent}.")
        follow(backend, run_id)


@app.command()
def cancel(run_id: RunId, tenant: Tenant = "") -> None:
    """End a run, its members and its children."""
    with connect(tenant) as backend:
        if (status := backend.info(run_id).status) not in UNFINISHED:
            say(f"Run {run_id} had already ended: {status.name}.")
            return
        backend.cancel(run_id)
    say(f"Cancelled run {run_id}.")


@app.command()
def approve(
    run_id: RunId,
    call: Call = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=VALUE", help="A value that a tool asks for. Repeatable."),
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The result of a tool run outside the agent.")
    ] = None,
    note: Note = None,
    tenant: Tenant = "",
) -> None:
    """Let a paused run go on."""
    with connect(tenant) as backend:
        tools = chosen_calls(backend, run_id, call, lambda tool: tool.is_paused)
        give_inputs([tool for tool in tools if tool.requires_user_input], inputs or [])
        give_result([tool for tool in tools if tool.external_execution_required], result)
        for tool in tools:
            decide(tool, True, note)
        send_answers(backend, run_id, tools, "Approved")


@app.command()
def reject(run_id: RunId, call: Call = None, note: Note = None, tenant: Tenant = "") -> None:
    """Decline the calls that await approval. The run goes on without them."""
    with connect(tenant) as backend:
        tools = chosen_calls(backend, run_id, call, lambda tool: bool(tool.requires_confirmation))
        for tool in tools:
            decide(tool, False, note)
        send_answers(backend, run_id, tools, "Rejected")


@app.command()
def send(run_id: RunId, message: Annotated[str, typer.Argument(metavar="MESSAGE")], tenant: Tenant = "") -> None:
    """Put a message into an unfinished run. A paused run declines its open calls, and goes on."""
    if not message.strip():
        raise typer.BadParameter("The message is empty.")
    with connect(tenant) as backend, refusing_bad_values():
        backend.send(run_id, RunRequest.of(message, {}))
    say(f"The model reads it in its next request. To follow the run: {runs_command('watch', run_id, tenant)}")


@app.command()
def retry(run_id: RunId, tenant: Tenant = "") -> None:
    """Continue a failed run from its last committed step."""
    with connect(tenant) as backend:
        backend.retry(run_id)
    say(f"The run goes on. To follow it: {runs_command('watch', run_id, tenant)}")


@app.command()
def fork(
    run_id: RunId,
    at: Annotated[int, typer.Option(metavar="N", help="Start just before the request that `runs show` marks #N.")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Go on with this agent instead.")] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Add this to the conversation there.")] = None,
    tenant: Tenant = "",
) -> None:
    """Start a new run from one of a run's model requests, and print its id. Later tools really run."""
    with connect(tenant) as backend, refusing_bad_values():
        if not (original := backend.info(run_id)).parent_run_id:  # a member's agent may be none of the fleet's
            check_fleet(backend, original.agent if agent is None else agent)
        forked = backend.fork(run_id, at, agent, RunRequest.of(message, {}))
    say(forked.run_id)
    remark(f"To follow it: {runs_command('watch', forked.run_id, tenant)}", "dim")


@app.command()
@_takes_filters
def retry_all(*, yes: Yes = False, tenant: Tenant = "", **filters: Any) -> None:
    """Retry the failed runs that match. It shows their number first, and asks."""
    _act_on_all("retry", filters, tenant, yes)


@app.command()
@_takes_filters
def cancel_all(*, yes: Yes = False, tenant: Tenant = "", **filters: Any) -> None:
    """Cancel the unfinished runs that match. It shows their number first, and asks."""
    _act_on_all("cancel", filters, tenant, yes)


@app.command()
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


def _print_field(label: str, value: object) -> None:
    if value:
        out.print(Text.assemble((f"{label:<9}", "dim"), one_line(value)), soft_wrap=True)


def _created(info: RunInfo, form: str) -> str:
    return time.strftime(form, time.localtime(info.created_at))
