"""Checks a request to fork a run, and turns it into what the ledger accepts."""

from __future__ import annotations

from collections.abc import Callable

from agent_core.errors import Conflict
from agent_core.run import forks
from agent_core.values.request import StateChanges
from agent_workers.client.admission import as_correction, require_no_path
from agent_workers.client.request import RunRequest
from agent_workers.ledger import model_requests, past_states, reads
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.forks import Origin
from agent_workers.ledger.rows import Run
from agent_workers.ledger.submit import Submission, owner_of_session

_KEPT_OPTIONS = (
    *("user_id", "context", "knowledge_filters", "markdown", "retries", "stream", "stream_intermediate_steps"),
    *("timeout", "token_budget", "cost_budget"),
)


def request_at(ledger: Ledger, run: Run, at: object) -> tuple[int, model_requests.Request]:
    """`at` as a number, and the run's request of that number. Raises if the run can't be forked there."""
    if run.root is not None:
        raise Conflict(f"Run {run.run_id} is a team member's or a child. Fork the run at the top.")
    if not (requests := model_requests.of(ledger, run)):
        raise ValueError(f"Run {run.run_id} has made no model request to fork at. A workflow never makes one.")
    if type(at) is not int or not 1 <= at <= len(requests):
        raise ValueError(f"at must be a whole number from 1 to {len(requests)}, one of the run's model requests.")
    return at, requests[at - 1]


def submission(
    ledger: Ledger,
    run: Run,
    at: object,
    profile: Profile,
    added: RunRequest,
    check: Callable[[str, RunRequest], Submission],
) -> Submission:
    """`added` has the message to add, if any. `check` admits the fork as it does any new run."""
    number, request = request_at(ledger, run, at)
    if profile.is_workflow:
        raise ValueError(f"{profile.name!r} is a workflow, which has no model to go on with a conversation.")
    session_state = past_states.before(ledger, run, request.entry)
    try:
        start = past_states.at_start(ledger, run)
    except Conflict:  # an earlier release began the run, so the prompt is built from the state of the fork's moment
        start = session_state

    original, info = reads.whole_state(ledger, run), reads.info(ledger, run.tenant, run.run_id)
    options = {name: getattr(original.spec, name) for name in _KEPT_OPTIONS}
    options |= {"metadata": info.metadata, "tags": info.tags, "priority": run.priority}
    require_no_path(added)
    checked = check(profile.name, RunRequest.of(added.message, options))
    assert checked.state.input is not None
    forks.take_over(
        checked.state,
        original,
        reads.records(ledger, run, until=request.entry - 1),
        added=[] if added.message is None else as_correction(checked.state.input),
        start=StateChanges(values=start),
        since=StateChanges.between(start, session_state),
    )
    if added.message is None:
        checked.summary = checked.summary.model_copy(update={"message": info.message})
    checked.state.spec.owner, checked.origin = owner_of_session(ledger, run), Origin(run, number)
    return checked
