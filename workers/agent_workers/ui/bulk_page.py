"""The page that confirms a retry or a cancellation of many runs, and then says how it went.

The list gives it the filters that were applied, and `as_of`, the time at which the list was drawn. Its form
holds the keys of the runs that it counted, so a run that comes to match afterwards is left alone.
"""

from __future__ import annotations

from typing import Annotated

from fastapi import Query, Request, Response

from agent_workers.filters import read_some_filters
from agent_workers.gateway.roles import needs
from agent_workers.ledger import reads
from agent_workers.ledger.bulk import Action
from agent_workers.ui.filter_form import FilterForm
from agent_workers.ui.rendering import PostedForm, link, redirect, render
from agent_workers.ui.run_list import table
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_MOST_RUNS = 1000
_MOST_SHOWN = 50

Moment = Annotated[float, Query(ge=1e9, le=1e11)]


@router.get("/runs-to/{action}")
@needs("admin")
def confirm(
    request: Request,
    backend: VisitorBackend,
    action: Action,
    as_of: Moment,
    done: int = 0,
    asked: int = 0,
    stopped: bool = False,
) -> Response:
    """After the form, `done` of the `asked` runs were acted on, and `stopped` says that time ran out."""
    form = FilterForm(request.query_params)
    keys = backend.keys_for(action, read_some_filters(form.read()), as_of, _MOST_RUNS + 1)
    return render(
        request,
        "bulk.html",
        **top_bar(request, backend),
        **table(backend, reads.infos(backend.ledger, keys[:_MOST_SHOWN])),
        action=action,
        form=form,
        as_of=as_of,
        keys=keys[:_MOST_RUNS],
        more=len(keys) > _MOST_RUNS,
        result={"done": done, "asked": asked, "stopped": stopped},
    )


@router.post("/runs-to/{action}")
@needs("admin")
def act(request: Request, backend: VisitorBackend, action: Action, as_of: Moment, posted: PostedForm) -> Response:
    form, keys = FilterForm(request.query_params), posted.get("keys", "").split()
    if not 0 < len(keys) <= _MOST_RUNS or not all(key.isdecimal() and int(key) < 2**63 for key in keys):
        raise ValueError(f"The form must hold the keys of 1 to {_MOST_RUNS:,} runs. Open it again from the list.")
    part = backend.act_on_part(action, read_some_filters(form.read()), f"{as_of}:", among=list(map(int, keys)))
    result = {"done": part.count, "asked": len(keys), "stopped": part.next and "yes"}
    return redirect(link(request, f"/runs-to/{action}", **form.typed, as_of=as_of, **result))
