"""The forms that change things."""

from __future__ import annotations

from fastapi import Request, Response

from agent_core.errors import Conflict
from agent_workers.client.request import RunRequest
from agent_workers.gateway.quota import require_room
from agent_workers.ledger import reads
from agent_workers.ui.answers import questions
from agent_workers.ui.rendering import Fields, link, new_router, run_link, see
from agent_workers.ui.signin import Visitor

router = new_router()


@router.post("/try")
def start(request: Request, backend: Visitor, form: Fields) -> Response:
    if not (message := form.get("message", "")).strip():
        raise ValueError("Write a message for the agent.")
    ids = {f"{name}_id": form.get(name, "").strip() or None for name in ("session", "user")}
    asked = RunRequest.of(message, {"stream": True, **ids})
    require_room(backend)
    return see(run_link(request, backend.submit(form.get("agent", ""), asked).run_id))


@router.post("/answer")
def answer(request: Request, backend: Visitor, form: Fields) -> Response:
    run_id = backend.info(form.get("run", "")).run_id  # `info` also refuses text that can't be an id
    run = reads.run(backend.ledger, backend.tenant, run_id)
    asked = [question for question in questions(reads.state(backend.ledger, run)) if question.name in form]
    if not asked:
        raise Conflict("That pause is over: someone has answered it, or cancelled the run.")
    by = f"{backend.tenant} on the runs page" if backend.tenant else "the runs page"
    backend.resume(run.run_id, [question.answer(form, by) for question in asked])
    return see(link(request, "/inbox", after=form["after"]) if "after" in form else run_link(request, run.run_id))


@router.post("/cancel")
def cancel(request: Request, backend: Visitor, form: Fields) -> Response:
    backend.cancel(run_id := form.get("run", ""))
    return see(run_link(request, run_id))


@router.post("/retry")
def retry(request: Request, backend: Visitor, form: Fields) -> Response:
    backend.retry(run_id := form.get("run", ""))
    return see(run_link(request, run_id))
