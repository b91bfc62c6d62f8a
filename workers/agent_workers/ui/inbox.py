"""The inbox of paused runs, and the form that answers one."""

from __future__ import annotations

from fastapi import Request, Response

from agent_core.errors import Conflict
from agent_workers.gateway.answers import resume_as
from agent_workers.gateway.roles import needs
from agent_workers.ledger import listings, reads
from agent_workers.ui.answers import paused_calls
from agent_workers.ui.rendering import PostedForm, link, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_PAUSES_PER_PAGE = 20


@router.get("/inbox")
@needs("viewer")
def inbox(request: Request, backend: VisitorBackend, after: str = "") -> Response:
    """Paused runs, oldest first, so that a new one never moves the buttons that someone is about to click."""
    after = after and backend.info(after).run_id  # `info` also refuses text that can't be an id
    found = listings.paused(backend.ledger, backend.tenant, _PAUSES_PER_PAGE + 1, after)
    shown = found[:_PAUSES_PER_PAGE]
    return render(
        request,
        "inbox.html",
        **top_bar(request, backend),
        pauses=[(backend.info(run.run_id), paused_calls(reads.state(backend.ledger, run))) for run in shown],
        times=listings.times(backend.ledger, backend.tenant, [run.run_id for run in shown]),
        after=after,
        more=found != shown,
    )


@router.post("/answer")
@needs("approver")
def answer(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    run_id = backend.info(form.get("run", "")).run_id  # `info` also refuses text that can't be an id
    run = reads.run(backend.ledger, backend.tenant, run_id)
    answered = [call for call in paused_calls(reads.state(backend.ledger, run)) if call.name in form]
    if not answered:
        raise Conflict("That pause is over: someone has answered it or cancelled the run, or it has expired.")
    place = f"{backend.tenant} on the runs page" if backend.tenant else "the runs page"
    by = None if request.state.caller.key else place  # only a stored key has a name to record
    resume_as(request.state.caller, backend, run.run_id, [call.answer(form, by) for call in answered])
    return redirect(link(request, "/inbox", after=form["after"]) if "after" in form else run_link(request, run.run_id))
