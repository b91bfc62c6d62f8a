"""The `runs` commands that change nothing."""

from __future__ import annotations

import sys
import time
from typing import Annotated, Any

import typer
from rich.text import Text

from agent_core import Conflict, RunStatus
from agent_core.local.printing import message_text
from agent_core.support.amounts import counted
from agent_core.values.response import CUT_SHORT, as_text
from agent_core.values.usage import total_usage
from agent_workers.cli.runs.filter_options import takes_filters
from agent_workers.cli.runs.tree import STATUS_STYLES, TreeDrawing
from agent_workers.cli.shared.connection import connect
from agent_workers.cli.shared.following import follow
from agent_workers.cli.shared.options import AsJson, RunId, Tenant, refusing_bad_values
from agent_workers.cli.shared.output import error_fields, one_line, out, remark, runs_command, say_json
from agent_workers.cli.shared.pauses import describe_pause
from agent_workers.cli.shared.saving import OutputDir, make_folder, save_files
from agent_workers.cli.shared.table import Cell, say_table
from agent_workers.filters import read_filters
from agent_workers.inspection.export import as_file
from agent_workers.inspection.wording import cost_in_words, describe_waits, duration, with_cost
from agent_workers.views import RunInfo


@takes_filters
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
    say_table(["RUN", "AGENT", "STATUS", "CREATED", "MESSAGE"], [_cells(each) for each in found], cut_last=True)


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


def export(run_id: RunId, tenant: Tenant = "") -> None:
    """Print the whole run as one JSON document, without credentials, for `replay` in a test."""
    with connect(tenant) as backend:
        document = backend.export(run_id)
    # Escapes keep the file valid JSON where standard output has another encoding, as it does on Windows.
    sys.stdout.write(as_file(document, only_ascii=sys.stdout.encoding.lower() != "utf-8"))


def watch(run_id: RunId, tenant: Tenant = "") -> None:
    """Follow a run from its start, as `run` does. Ctrl-C leaves it going."""
    with connect(tenant) as backend:
        if parent := backend.info(run_id).parent_run_id:
            raise Conflict(f"Run {run_id} is a team member's or a child. Watch the run above it, {parent}.")
        follow(backend, run_id)


def _cells(info: RunInfo) -> list[Cell]:
    status = info.status.name, STATUS_STYLES.get(info.status.name, "")
    return [info.run_id, info.agent, status, (_created(info, "%b %d %H:%M"), "dim"), message_text(info.message)]


def _print_field(label: str, value: object) -> None:
    if value:
        out.print(Text.assemble((f"{label:<9}", "dim"), one_line(value)), soft_wrap=True)


def _created(info: RunInfo, form: str) -> str:
    return time.strftime(form, time.localtime(info.created_at))
