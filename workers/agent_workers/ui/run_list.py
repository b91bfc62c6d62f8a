"""The list of runs."""

from __future__ import annotations

import time
from datetime import UTC

from fastapi import Request, Response

from agent_core import RunStatus, UnknownRun
from agent_workers.client.direct import DirectBackend
from agent_workers.filters import read_filters
from agent_workers.gateway.roles import needs
from agent_workers.inspection.wording import describe_waits
from agent_workers.ledger import listings
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.ui.rendering import redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_RUNS_PER_PAGE = 50


@router.get("")
@needs("viewer")
def runs(
    request: Request,
    backend: VisitorBackend,
    agent: str = "",
    status: str = "",
    session: str = "",
    waiting: bool = False,
    text: str = "",
    version: str = "",
    since: str = "",
    until: str = "",
    run: str = "",
    before: str = "",
) -> Response:
    if run.strip():
        return redirect(run_link(request, run.strip()))
    filters = {"agent": agent, "status": status.upper(), "session": session.strip(), "waiting": "on" if waiting else ""}
    narrowing = {"text": text, "version": version.strip(), "since": since.strip(), "until": until.strip()}
    if status and filters["status"] not in list(RunStatus):
        raise ValueError(f"There is no status {status!r}. They are: {', '.join(RunStatus)}.")
    found = backend.search(
        limit=_RUNS_PER_PAGE + 1,
        before=before or None,
        status=RunStatus(filters["status"]) if status else None,
        agent=agent or None,
        session_id=filters["session"] or None,
        waiting=waiting or None,
        **read_filters({name: value or None for name, value in narrowing.items()}, UTC),
    )
    shown = found[:_RUNS_PER_PAGE]
    return render(
        request,
        "runs.html",
        **top_bar(request, backend),
        runs=shown,
        times=listings.times(backend.ledger, backend.tenant, [each.run_id for each in shown]),
        waits={each.run_id: _waits(backend, each.run_id) for each in shown if each.status in UNFINISHED},
        filters=filters | narrowing,
        agents=sorted({*backend.agents(), agent} - {""}),
        statuses=list(RunStatus),
        before=before,
        more=found != shown,
    )


def _waits(backend: DirectBackend, run_id: str) -> list[str]:
    try:
        return describe_waits(backend.waiting_for(run_id), time.time())
    except UnknownRun:  # it has been deleted since it was listed
        return []
