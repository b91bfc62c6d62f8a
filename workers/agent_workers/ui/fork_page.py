"""The page that forks a run at one of its model requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from fastapi import Query, Request, Response

from agent_core import AgentError
from agent_workers.client.direct import DirectBackend
from agent_workers.client.forking import request_at
from agent_workers.client.request import RunRequest
from agent_workers.gateway.problems import explain_error
from agent_workers.gateway.quota import require_room
from agent_workers.gateway.roles import needs
from agent_workers.ui.rendering import PostedForm, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

RunId = Annotated[str, Query(alias="run")]


@router.get("/fork")
@needs("admin")
def fork_page(request: Request, backend: VisitorBackend, run_id: RunId, at: int) -> Response:
    return _page(request, backend, run_id, at, {})


@router.post("/fork")
@needs("admin")
def fork(request: Request, backend: VisitorBackend, run_id: RunId, at: int, form: PostedForm) -> Response:
    message = form.get("message", "")
    try:
        require_room(backend)
        forked = backend.fork(run_id, at, form.get("agent"), RunRequest.of(message if message.strip() else None, {}))
    except (AgentError, ValueError) as error:
        return _page(request, backend, run_id, at, form, *explain_error(error))
    return redirect(run_link(request, forked.run_id))


def _page(
    request: Request,
    backend: DirectBackend,
    run_id: str,
    at: int,
    given: Mapping[str, str],
    status: int = 200,
    problem: str = "",
) -> Response:
    run = backend.run(run_id)
    request_at(backend.ledger, run, at)
    agents = {name: profile for name, profile in backend.agents().items() if not profile.is_workflow}
    values = {"run": run, "at": at, "agents": agents, "given": given, "problem": problem}
    return render(request, "fork.html", status, **top_bar(request, backend), **values)
