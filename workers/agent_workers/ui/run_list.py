"""The list of runs."""

from __future__ import annotations

from typing import Any

from fastapi import Request, Response

from agent_core import RunStatus, UnknownRun
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.problems import explain_error
from agent_workers.gateway.roles import needs
from agent_workers.inspection.wording import describe_waits
from agent_workers.ledger import bulk, listings, reads
from agent_workers.ui.filter_form import FilterForm
from agent_workers.ui.rendering import redirect, render, run_link
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar
from agent_workers.views import RunInfo

router = new_router()

_RUNS_PER_PAGE = 50


@router.get("")
@needs("viewer")
def runs(request: Request, backend: VisitorBackend, run: str = "", before: str = "") -> Response:
    """The other parameters are the filters. `run` is the id of a run to go to."""
    form = FilterForm(request.query_params)
    page = top_bar(request, backend) | {"form": form, "run_id": run, "before": before}
    page["choices"] = {"agent": sorted(backend.agents()), "status": list(RunStatus)}
    try:
        if run.strip():
            return redirect(run_link(request, backend.info(run.strip()).run_id))
        filters = form.read()
    except (ValueError, UnknownRun) as error:
        status, problem = explain_error(error)
        return render(request, "runs.html", status, **page, problem=problem)

    now = listings.now(backend.ledger)  # before the search, so that a bulk action takes no run that is later than it
    found = backend.search(limit=_RUNS_PER_PAGE + 1, before=before or None, **filters)
    page["selection"] = {**form.fixed(filters), "as_of": now}
    page["actions"] = [each for each, statuses in bulk.STATUSES.items() if filters.get("status") in (None, *statuses)]
    page |= table(backend, found[:_RUNS_PER_PAGE])
    return render(request, "runs.html", **page, problem="", more=len(found) > _RUNS_PER_PAGE)


def table(backend: DirectBackend, shown: list[RunInfo]) -> dict[str, Any]:
    """The values that `run_table.html` shows."""
    about = (backend.ledger, backend.tenant, [each.run_id for each in shown])
    times, waits = listings.times(*about), reads.waits_by_run(*about)
    return {
        "runs": shown,
        "times": times,
        "costs": listings.costs(*about),
        "waits": {run_id: describe_waits(waits.get(run_id, ()), its.now) for run_id, its in times.items()},
    }
