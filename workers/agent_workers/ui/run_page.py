"""The page of one run, and the forms that correct, cancel and retry it."""

from __future__ import annotations

from typing import Annotated

from fastapi import Query, Request, Response

from agent_core.values.response import CUT_SHORT
from agent_core.values.usage import total_usage
from agent_workers.client.request import RunRequest
from agent_workers.gateway.downloads import download, download_export
from agent_workers.gateway.roles import needs
from agent_workers.inspection.tree import RunTree
from agent_workers.inspection.wording import describe_waits
from agent_workers.ledger import files, listings, pause_reads, reads
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.transport.drafts import Drafts
from agent_workers.ui.cards import Cards, CardsShown, call_names, standings_of
from agent_workers.ui.conversation import Conversation
from agent_workers.ui.rendering import PostedForm, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.timeline import Timeline
from agent_workers.ui.top_bar import top_bar

router = new_router()

Position = Annotated[int | None, Query(ge=1)]


@router.get("/runs/{run_id:path}")
@needs("viewer")
def one_run(
    request: Request,
    backend: VisitorBackend,
    run_id: str,
    steps: Position = None,
    said: Position = None,
    whole: int | None = None,
    answered: str = "",
    shown: CardsShown = "",
) -> Response:
    """The page of one run.

    `steps` and `said` are the positions at which the timeline and the conversation start. `whole` is a journal entry
    whose text is shown in full. `answered` names the calls that a browser without scripts has just answered.
    """
    ledger, run = backend.ledger, backend.run(run_id)
    tree, state = RunTree(ledger, backend.broker, run), reads.whole_state(ledger, run)
    usage, profile = tree.usages()[run.run_id], backend.agents().get(run.agent)
    below = [each for step in tree.steps if (each := tree.outline.runs.get(step.child_run_id or ""))]
    cards = Cards(ledger, backend.tenant, shown)
    cards.add(run)
    receipts = standings_of(ledger, backend.tenant, [(run.id, names)]) if (names := call_names(answered)) else []
    return render(
        request,
        "run.html",
        **top_bar(request, backend),
        run=run,
        info=backend.info(run_id),
        state=state,
        cut_short=CUT_SHORT,
        times=listings.times(ledger, backend.tenant, [run_id]),
        leaders=tree.leaders,
        # A member works in the session of the run above it, and a tool's child in one of its own.
        session_owner=next(each for each in (run, *reversed(tree.leaders)) if not each.members),
        waits=describe_waits(reads.waiting_for(ledger, run), tree.outline.now),
        takes_messages=run.root is None and run.status in UNFINISHED and not (profile and profile.is_workflow),
        cards=cards,
        answered=[each for card in receipts for each in card.standings.values()],
        rejections=pause_reads.rejections(ledger, below),
        timeline=Timeline(tree, steps),
        conversation=Conversation(ledger, tree.outline, run, state, said),
        drafts=Drafts.read(backend.broker, tree.outline.root) if tree.open and tree.redis_reachable else Drafts(),
        files=files.listed(ledger, run),
        usage=usage,
        total=total_usage(usage),
        view={"steps": steps, "said": said, "whole": whole},
    )


@router.get("/files/{filename}")
@needs("viewer")
def one_file(backend: VisitorBackend, filename: str, run: str) -> Response:
    return download(backend, run, filename)


@router.get("/export")
@needs("viewer")
def export(backend: VisitorBackend, run: str) -> Response:
    return download_export(backend, run)


@router.post("/send")
@needs("admin")
def send(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    run_id = backend.info(form.get("run", "")).run_id
    if not (message := form.get("message", "")).strip():
        raise ValueError("Write a message for the run.")
    backend.send(run_id, RunRequest.of(message, {}))
    return redirect(run_link(request, run_id))


@router.post("/cancel")
@needs("admin")
def cancel(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    backend.cancel(run_id := form.get("run", ""))
    return redirect(run_link(request, run_id))


@router.post("/retry")
@needs("admin")
def retry(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    backend.retry(run_id := form.get("run", ""))
    return redirect(run_link(request, run_id))
