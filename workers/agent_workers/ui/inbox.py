"""The inbox of paused runs, and the route to which their answers are posted."""

from __future__ import annotations

from contextlib import suppress

from fastapi import Request, Response

from agent_core import RunStatus
from agent_core.errors import Conflict
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.answers import resume_as
from agent_workers.gateway.problems import explain_error
from agent_workers.gateway.roles import needs
from agent_workers.ledger import listings, reads
from agent_workers.ledger.rows import Run
from agent_workers.ui.answers import paused_calls
from agent_workers.ui.cards import Cards, CardsShown, call_names, standings_of
from agent_workers.ui.rendering import PostedForm, redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_PAUSES_PER_PAGE = 20


@router.get("/inbox")
@needs("viewer")
def inbox(request: Request, backend: VisitorBackend, after: str = "", shown: CardsShown = "") -> Response:
    """Paused runs, oldest first."""
    ledger, tenant = backend.ledger, backend.tenant
    start = backend.run(after) if after else None
    cards, last, more = Cards(ledger, tenant, shown), after, False
    for run in listings.paused(ledger, tenant, len(cards.known) + _PAUSES_PER_PAGE + 1, start):
        is_full = cards.is_full or sum(card.open_calls > 0 for card in cards.all) >= _PAUSES_PER_PAGE
        if more := is_full and not any(card.run_key == run.id and card.open_calls for card in cards.all):
            break
        cards.add(run)
        last = run.run_id
    return render(
        request,
        "inbox.html",
        **top_bar(request, backend),
        cards=cards,
        infos={info.run_id: info for info in reads.infos(ledger, [card.run_key for card in cards.new])},
        times=listings.times(ledger, tenant, [card.run.run_id for card in cards.new]),
        after=after,
        last=last,
        more=more,
    )


@router.post("/answer")
@needs("approver")
def answer(request: Request, backend: VisitorBackend, form: PostedForm) -> Response:
    """A refused form is drawn again with its values, for a browser without scripts."""
    run_id = form.get("run", "")
    try:
        return _take_answers(request, backend, run_id, form)
    except (Conflict, ValueError) as error:
        status, problem = explain_error(error)
    run, cards = backend.run(run_id), Cards(backend.ledger, backend.tenant, "")
    cards.add(run)
    values = {"run": run, "cards": cards, "posted": form, "problem": problem}
    return render(request, "refused.html", status, **top_bar(request, backend), **values)


def _take_answers(request: Request, backend: DirectBackend, run_id: str, form: dict[str, str]) -> Response:
    """Takes all of the form's answers, or none of them."""
    run = backend.run(run_id)
    names = call_names("-".join(form))
    calls = [call for call in paused_calls(reads.state(backend.ledger, run)) if call.name in names]
    if run.status == RunStatus.paused and names and len(calls) == len(names):
        place = f"{backend.tenant} on the runs page" if backend.tenant else "the runs page"
        by = None if request.state.caller.key else place  # only a stored key has a name to record
        answers = [call.answer(form, by) for call in calls]
        if wrong := [sentence for _, sentences in answers for sentence in sentences]:
            raise ValueError("\n".join(wrong))
        with suppress(Conflict):
            resume_as(request.state.caller, backend, run_id, [tool for tool, _ in answers])
            return redirect(run_link(request, run_id, answered="-".join(names)))
    raise Conflict(_why_not_taken(backend, run, names))


def _why_not_taken(backend: DirectBackend, run: Run, names: list[str]) -> str:
    [card] = standings_of(backend.ledger, backend.tenant, [(run.id, names)])
    closed = [each.words for each in card.standings.values() if not each.is_open]
    if not card.open_calls:
        return "\n".join(["Your answer wasn't taken. That pause is over.", *closed])
    if not closed:
        return "Your answer wasn't taken, because the run is busy with another. Send it again in a moment."
    return "\n".join(["Your answers weren't taken, because another came first. Send the rest again.", *closed])
