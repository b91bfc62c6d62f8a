"""The page that starts a run."""

from __future__ import annotations

from collections.abc import Mapping

from fastapi import Request, Response

from agent_core import AgentError
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from agent_workers.gateway.problems import explain_error
from agent_workers.gateway.quota import require_room
from agent_workers.gateway.roles import needs
from agent_workers.ui.rendering import PostedForm, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()


@router.get("/try")
@needs("admin")
def try_page(request: Request, backend: VisitorBackend, agent: str = "", session: str = "", user: str = "") -> Response:
    return _page(request, backend, {"agent": agent, "session": session, "user": user})


@router.post("/try")
@needs("admin")
def start(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    try:
        if not (message := form.get("message", "")).strip():
            raise ValueError("Write a message for the agent.")
        ids = {f"{name}_id": form.get(name, "").strip() or None for name in ("session", "user")}
        run_request = RunRequest.of(message, {"stream": True, **ids})
        require_room(backend)
        return redirect(run_link(request, backend.submit(form.get("agent", ""), run_request).run_id))
    except (AgentError, ValueError) as error:
        return _page(request, backend, form, *explain_error(error))


def _page(
    request: Request, backend: DirectBackend, given: Mapping[str, str], status: int = 200, problem: str = ""
) -> Response:
    values = {"agents": backend.agents(), "given": given, "problem": problem}
    return render(request, "try.html", status, **top_bar(request, backend), **values)
