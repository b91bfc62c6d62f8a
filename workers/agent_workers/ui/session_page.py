"""The page of a session: what was said in each of its runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from fastapi import HTTPException, Request, Response

from agent_core import Message, RunResponse, RunStatus, ToolExecution
from agent_core.values.options import is_name
from agent_core.values.response import as_text
from agent_workers.client.request import quoted
from agent_workers.gateway.roles import needs
from agent_workers.inspection.fates import Fate, of_calls
from agent_workers.ledger import outline, reads, session_runs
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Run
from agent_workers.ui.conversation import Item, cut_short, unread
from agent_workers.ui.paging import PageRange
from agent_workers.ui.rendering import render
from agent_workers.ui.run_page import Position
from agent_workers.ui.signin import VisitorBackend, new_router
from agent_workers.ui.top_bar import top_bar

router = new_router()

_RUNS_PER_PAGE = 20


@dataclass
class Exchange:
    """One run of the session, as the page shows it."""

    response: RunResponse
    run: Run | None = None
    """None if only the session store has the run."""
    problem: str | None = None
    loose_ends: list[Item] = field(default_factory=list)
    """What its messages lack: a reply that was cut short, and what was sent into the run and not read."""
    fates: dict[str, Fate] = field(default_factory=dict)
    """What became of the calls that a stopped run didn't wait for, by their ids."""

    @classmethod
    def of(cls, ledger: Ledger, run: Run) -> Exchange:
        state = reads.state(ledger, run)
        response = session_runs.response_so_far(ledger, run, state)
        response.status, response.agent_name = RunStatus(run.status), run.agent_name or run.agent
        if state.input:  # no worker has turned the input into messages yet
            response.messages = [Message(role="user", content=state.input.data or state.input.text)]
        error = state.error.text if state.error else None
        problems = {RunStatus.error: error, RunStatus.cancelled: state.cancel_reason}
        exchange = cls(response, run, problems.get(response.status), unread(ledger, run, state))
        if response.status in problems:
            tree = outline.read(ledger, run)
            exchange.fates = of_calls(tree, run, reads.whole_state(ledger, run))
            if requests := [step for step in tree.finished if step.run == run.id and step.kind == "model"]:
                exchange.loose_ends[:0] = cut_short(tree, requests[-1])
        return exchange

    def parts(self, *, is_first: bool) -> tuple[list[Item], list[Item]]:
        """The earlier messages that came with the request, and the run's own.

        The session's history is left out, since the runs above show it. The first run has none above it.
        """
        said = [each for each in self.response.messages if each.keep_in_history and each.role != "system"]
        history, own = ([each for each in said if each.from_history is wanted] for wanted in (True, False))
        start = _start_of_request(own)
        items = [*self._items(own[start:])]
        if self.response.status is RunStatus.completed and self.response.content and items and items[-1].tool:
            items.append(Item(kind="agent", text=as_text(self.response.content)))  # a tool or a member gave the answer
        return [*self._items([*(history if is_first else ()), *own[:start]])], [*items, *self.loose_ends]

    def _items(self, messages: list[Message]) -> Iterator[Item]:
        tools = {tool.tool_call_id: tool for tool in self.response.tools}
        results = {each.tool_call_id: each.text for each in messages if each.role == "tool"}
        for message in messages:
            if message.role != "tool" and (message.text or message.media):
                yield Item.of(message)
            for call in message.tool_calls or ():
                tool = tools.get(call["id"]) or ToolExecution(tool_name=call["function"]["name"])
                missing = "It awaits an answer." if tool.is_paused else "The model hasn't had its result."
                fate = self.fates.get(call["id"])
                yield Item(kind="tool", text="" if fate else results.get(call["id"], missing), tool=tool, fate=fate)


@router.get("/sessions/{session_id:path}")
@needs("viewer")
def one_session(
    request: Request,
    backend: VisitorBackend,
    session_id: str,
    id: str = "",
    first: Position = None,
    run: str = "",
    whole: bool = False,
) -> Response:
    """The page starts at the position `first`, or at the run `run`. With `whole`, that run's texts aren't cut.

    `id` is for a session whose id a path can't hold.
    """
    session_id = session_id or id
    ledger, about = backend.ledger, (backend.ledger, backend.tenant, session_id)
    run_ids, head = [], None
    if is_name(session_id):
        run_ids, head = session_runs.in_order(*about), session_runs.head(*about)
    if not (run_ids or head):
        why = "It may have been deleted, or be in an agent's own store, which the pages can't read."
        raise HTTPException(404, f"The ledger has no session {quoted(session_id)}. {why}")

    page = PageRange.at(run_ids.index(run) + 1 if run in run_ids else first, _RUNS_PER_PAGE, len(run_ids))
    shown = run_ids[page.part]
    runs, profiles = session_runs.in_ledger(*about, shown), backend.agents()
    found = {each.run_id: Exchange.of(ledger, each) for each in runs}
    found |= {each.run_id: Exchange(each) for each in session_runs.in_store(*about, set(shown) - found.keys())}
    return render(
        request,
        "session.html",
        **top_bar(request, backend),
        session_id=session_id,
        name=head and head.session_data.get("session_name"),
        page=page,
        exchanges=[found[run_id] for run_id in shown if run_id in found],
        kept_apart=sorted({each.agent for each in runs if (its := profiles.get(each.agent)) and its.own_storage}),
        whole=run if whole else None,
    )


def _start_of_request(messages: list[Message]) -> int:
    """Where the user's new words begin, for a caller that sends the whole chat each time. Only replies have metrics."""
    given = next((index for index, each in enumerate(messages) if each.metrics), len(messages))
    turns = (at for at in range(1, given) if (messages[at - 1].role, messages[at].role) == ("assistant", "user"))
    return max(turns, default=0)
