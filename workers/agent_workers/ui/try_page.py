"""The page that starts a run."""

from __future__ import annotations

from fastapi import Request, Response

from agent_workers.client.request import RunRequest
from agent_workers.gateway.quota import require_room
from agent_workers.gateway.roles import needs
from agent_workers.ui.rendering import PostedForm, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()


@router.get("/try")
@needs("admin")
def try_page(request: Request, backend: VisitorBackend, agent: str = "", session: str = "", user: str = "") -> Response:
    given = {"agent": agent, "session": session, "user": user}
    return render(request, "try.html", **top_bar(request, backend), agents=backend.agents(), given=given)


@router.post("/try")
@needs("admin")
def start(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    if not (message := form.get("message", "")).strip():
        raise ValueError("Write a message for the agent.")
    ids = {f"{name}_id": form.get(name, "").strip() or None for name in ("session", "user")}
    run_request = RunRequest.of(message, {"stream": True, **ids})
    require_room(backend)
    return redirect(run_link(request, backend.submit(form.get("agent", ""), run_request).run_id))
