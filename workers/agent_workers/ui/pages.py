"""The pages that show things."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from fastapi.responses import FileResponse

from agent_core import RunStatus
from agent_core.values.state import ModelUsage
from agent_workers.client.direct import DirectBackend
from agent_workers.ledger import fleet, reads
from agent_workers.ledger.rows import Run, StepStatus
from agent_workers.ui import queries
from agent_workers.ui.answers import questions
from agent_workers.ui.conversation import Conversation
from agent_workers.ui.rendering import new_router, render, run_link, see
from agent_workers.ui.signin import Visitor
from agent_workers.ui.timeline import Row, Timeline
from agent_workers.ui.waiting import Circumstances, Reason

router = new_router()

_RUNS_PER_PAGE = 50
_PAUSES_PER_PAGE = 20
_MOST_COUNTED = 100
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

Place = Annotated[int | None, Query(ge=1)]


@router.get("")
def runs(
    request: Request,
    backend: Visitor,
    agent: str = "",
    status: str = "",
    session: str = "",
    run: str = "",
    before: str = "",
) -> Response:
    if run.strip():
        return see(run_link(request, run.strip()))
    filters = {"agent": agent, "status": status.upper(), "session": session.strip()}
    if status and filters["status"] not in list(RunStatus):
        raise ValueError(f"There is no status {status!r}. They are: {', '.join(RunStatus)}.")
    found = backend.search(
        limit=_RUNS_PER_PAGE + 1,
        before=before or None,
        status=RunStatus(filters["status"]) if status else None,
        agent=agent or None,
        session_id=filters["session"] or None,
    )
    shown = found[:_RUNS_PER_PAGE]
    return render(
        request,
        "runs.html",
        **_frame(request, backend),
        runs=shown,
        times=queries.last_changes(backend, [each.run_id for each in shown]),
        filters=filters,
        agents=sorted({*backend.agents(), agent} - {""}),
        statuses=list(RunStatus),
        before=before,
        more=found != shown,
    )


@router.get("/runs/{run_id:path}")
def one_run(
    request: Request, backend: Visitor, run_id: str, steps: Place = None, said: Place = None, whole: int | None = None
) -> Response:
    """`steps` and `said` say where the timeline and the conversation start. The entry `whole` isn't cut short."""
    run, frame = queries.find(backend, run_id), _frame(request, backend)
    tree, state = queries.snapshot(backend, run), reads.whole_state(backend.ledger, run)
    timeline = Timeline(backend, tree, run, steps)
    streamed = queries.streamed(backend, tree.root) if timeline.open else queries.Streamed()
    in_line = any(row.status == StepStatus.queued for row in timeline.open)
    circumstances = Circumstances(
        now=tree.now,
        agent=run.agent,
        workers=frame["workers"],
        decision=queries.whose_turn(backend, run) if in_line else None,
        redis_reachable=streamed.reachable,
    )
    reasons: dict[Reason, list[Row]] = defaultdict(list)
    for row in timeline.open:
        if row.step and (reason := circumstances.explain(row.step)):
            reasons[reason].append(row)
    usage = reads.usage(backend.ledger, run)
    return render(
        request,
        "run.html",
        **frame,
        run=run,
        info=backend.info(run_id),
        state=state,
        times=queries.last_changes(backend, [run_id]),
        leaders=_leaders(tree, run),
        questions=questions(state) if run.status == RunStatus.paused else [],
        reasons=reasons,
        timeline=timeline,
        conversation=Conversation(backend, tree, run, state, said),
        streamed=streamed,
        usage=usage,
        total=sum(usage.values(), ModelUsage()),
        view={"steps": steps, "said": said, "whole": whole},
    )


@router.get("/inbox")
def inbox(request: Request, backend: Visitor, after: str = "") -> Response:
    found = queries.paused(backend, _PAUSES_PER_PAGE + 1, after)
    shown = found[:_PAUSES_PER_PAGE]
    return render(
        request,
        "inbox.html",
        **_frame(request, backend),
        pauses=[(backend.info(run.run_id), questions(reads.state(backend.ledger, run))) for run in shown],
        times=queries.last_changes(backend, [run.run_id for run in shown]),
        after=after,
        more=found != shown,
    )


@router.get("/try")
def try_box(request: Request, backend: Visitor, agent: str = "", session: str = "", user: str = "") -> Response:
    given = {"agent": agent, "session": session, "user": user}
    return render(request, "try.html", **_frame(request, backend), agents=list(backend.agents()), given=given)


@router.get("/assets/{name}")
def asset(name: Literal["page.css", "run.css", "live.js", "icon.svg"]) -> Response:
    path = Path(__file__).with_name("assets") / name
    return FileResponse(path, headers={"Cache-Control": "max-age=60"}, media_type=_MEDIA_TYPES[path.suffix[1:]])


def _frame(request: Request, backend: DirectBackend) -> dict[str, Any]:
    """What the bar at the top shows."""
    paused = queries.count_paused(backend, _MOST_COUNTED)
    return {
        "tenant": backend.tenant,
        "signed_in": request.app.state.keys.required,
        "workers": fleet.alive(backend.ledger),
        "paused": f"{paused - 1}+" if paused == _MOST_COUNTED else paused,
    }


def _leaders(tree: queries.Snapshot, run: Run) -> list[Run]:
    """From the top of the team down."""
    leader = tree.runs.get(run.parent_run_id or "")
    return [*_leaders(tree, leader), leader] if leader else []
