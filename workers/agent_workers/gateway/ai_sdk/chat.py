"""A chat: one agent's runs in one session."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from agent_core import RunResponse, RunStatus
from agent_core.errors import Conflict, UnknownRun
from agent_core.support.ids import derived_id
from agent_core.values.options import LONGEST_NAME, check_name, is_name
from agent_core.values.shape import clean
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import quoted
from agent_workers.gateway.ai_sdk import questions
from agent_workers.gateway.ai_sdk.answer import Answer
from agent_workers.gateway.ai_sdk.parts import Json
from agent_workers.gateway.ai_sdk.reading import Reading, stored_answer
from agent_workers.gateway.ai_sdk.request import AssistantMessage, UserMessage
from agent_workers.gateway.answers import resume_as
from agent_workers.gateway.quota import require_room
from agent_workers.gateway.redaction import Redaction
from agent_workers.gateway.roles import Caller
from agent_workers.ledger import reads, session_runs
from agent_workers.ledger.rows import ACTIVE, UNFINISHED, Run

_RUNS_AT_ONCE = 50
_LONGEST_ID = 200
"""A message's id becomes a part of its run's."""
_REQUEST = ".request"
"""A run that no page started has no message id, so its message is listed under the run's id and this."""
_EDITED = "This message was sent before with other content, and can't be edited. Send it as a new message."
_GONE = "This answer's run is no longer stored, so it can't go on. Load the chat again."
_ANSWERED = "Only an answer that failed can be regenerated. Load the chat again to see this one, or send a new message."


class Chat:
    """The id of a message's run ends in the message's id. That makes a repeat one run, and outlasts pruning."""

    def __init__(
        self, caller: Caller, backend: DirectBackend, agent: str, name: str, user_id: str | None = None
    ) -> None:
        check_name("A chat's id", name)
        self._caller, self._user_id, self._profile = caller, user_id, backend.profile(agent)
        self._redaction = Redaction(caller.grant.user_id) if caller.grant else None
        self._backend, self._ledger, self._agent, self._name = backend, backend.ledger, agent, name
        session_id = backend.session_named(name)
        self._session = (backend.ledger, backend.tenant, session_id)
        self._prefix = f"{derived_id(backend.tenant, session_id, agent)}."

    def send(self, message: UserMessage, *, regenerates: bool) -> Reading | Answer:
        """Starts the message's run, unless it has one."""
        earlier = self._started_elsewhere(message) or self._submit(message)
        run_id = earlier.run_id if earlier else self._prefix + message.id
        if isinstance(earlier, RunResponse):
            if regenerates:
                raise Conflict("This answer is too old to be regenerated. Send a new message.")
            return stored_answer(earlier, self._redaction)
        if regenerates and earlier and earlier.status not in ACTIVE:
            if earlier.status != RunStatus.error:
                raise Conflict(_ANSWERED)
            with suppress(Conflict):  # another request has just retried it
                self._backend.retry(run_id)
        return self._read(run_id)

    def go_on(self, message: AssistantMessage) -> Reading | None:
        """Gives the run the approvals that it still awaits. For the others, the stream tells what was decided.

        None if the message was never one of this chat's answers.
        """
        if not isinstance(run := self._find(message.id), Run):
            if run or message.id.startswith(self._prefix):
                raise Conflict(_GONE)
            return None
        waiting = {tool.tool_call_id for tool in self._backend.paused_calls(run.run_id) if tool.requires_confirmation}
        if awaited := [tool for tool in message.answers() if tool.tool_call_id in waiting]:
            self._caller.require("approver", "Answering an approval")
            with suppress(Conflict):  # someone else has just answered
                resume_as(self._caller, self._backend, run.run_id, awaited)
        return self._read(run.run_id)

    def under_way(self) -> Reading | None:
        """The newest run that is running or waits for its turn."""
        active = self._with_status(ACTIVE)
        return self._read(active[0]) if active else None

    def stop(self) -> None:
        for run_id in self._with_status(UNFINISHED):  # the queued ones go first
            with suppress(UnknownRun):
                self._backend.cancel(run_id)

    def messages(self, limit: int, before: str | None) -> Iterator[Json]:
        """The messages of the last `limit` runs, or of those before a message.

        The last answer is left out while it is under way, since resuming gives it whole.
        """
        in_order, scheduled = session_runs.in_order(*self._session), session_runs.scheduled(*self._session)
        run_ids = [run_id for run_id in in_order if run_id not in scheduled]
        if before is not None:
            at = (at for at, run_id in enumerate(run_ids) if before in (run_id, self._question_id(run_id)))
            if (end := next(at, None)) is None:
                raise ValueError(f"This chat has no message {quoted(before)}.")
            run_ids = run_ids[:end]
        runs = list(islice(self._newest_first(run_ids), limit))[::-1]
        return self._messages_of(runs, ends_chat=before is None)

    def _submit(self, message: UserMessage) -> Run | RunResponse | None:
        """Returns the run that the message had already, if any."""
        if len(message.id) > _LONGEST_ID:
            raise ValueError(f"A message's id has at most {_LONGEST_ID} characters.")
        run_id = self._prefix + message.id
        checked = self._backend.check(self._agent, message.as_request(self._name, self._user_id), run_id=run_id)
        if (earlier := self._find(run_id)) is None:
            require_room(self._backend)
        elif isinstance(earlier, RunResponse):
            if questions.words_in(earlier, self._profile) not in (None, clean(message.text)):
                raise Conflict(_EDITED)
            return earlier
        try:
            self._backend.accept([checked])
        except Conflict:
            if self._find(run_id):
                raise Conflict(_EDITED) from None
            raise
        return earlier

    def _started_elsewhere(self, message: UserMessage) -> Run | RunResponse | None:
        """The message's run, if the page has the message from the chat's list and no page sent it."""
        if not message.id.endswith(_REQUEST):
            return None
        if (run := self._find(message.id.removesuffix(_REQUEST))) is None:
            raise Conflict(_GONE)
        if [listed["parts"] for listed in self._question(run)] != [message.parts]:
            raise Conflict(_EDITED)
        return run

    def _messages_of(self, runs: list[Run | RunResponse], *, ends_chat: bool) -> Iterator[Json]:
        for run in runs:
            yield from self._question(run)
            if isinstance(run, RunResponse):
                yield stored_answer(run, self._redaction).to_json()
            elif not (ends_chat and run is runs[-1] and run.status in ACTIVE):
                yield Reading(self._ledger, run, self._redaction).answer.to_json()

    def _find(self, run_id: str) -> Run | RunResponse | None:
        """This chat's run of that id. A pruned one is what its session stores.

        A request that finds its run submits nothing, so the session's user is checked here.
        """
        can_be_id = len(run_id) <= LONGEST_NAME and is_name(run_id)
        run = next(self._newest_first([run_id]), None) if can_be_id else None
        if run and self._user_id and {user for user, _ in session_runs.authors(*self._session)} - {None, self._user_id}:
            raise Conflict(f"Session {self._name!r} belongs to another user.")
        return run

    def _newest_first(self, run_ids: list[str]) -> Iterator[Run | RunResponse]:
        for end in range(len(run_ids), 0, -_RUNS_AT_ONCE):
            some = run_ids[max(end - _RUNS_AT_ONCE, 0) : end]
            runs = session_runs.in_ledger(*self._session, some)
            pruned = session_runs.in_store(*self._session, set(some) - {run.run_id for run in runs})
            ours: dict[str, Run | RunResponse] = {run.run_id: run for run in pruned if run.agent_name == self._agent}
            ours |= {run.run_id: run for run in runs if run.agent == self._agent and run.root is None}
            yield from (ours[run_id] for run_id in reversed(some) if run_id in ours)

    def _with_status(self, statuses: tuple[str, ...]) -> list[str]:
        return session_runs.with_status(*self._session, self._agent, statuses)

    def _question(self, run: Run | RunResponse) -> list[Json]:
        message_id = self._question_id(run.run_id)
        return questions.ui_messages(self._ledger, self._backend.tenant, self._profile, run, message_id)

    def _question_id(self, run_id: str) -> str:
        return run_id.removeprefix(self._prefix) if run_id.startswith(self._prefix) else run_id + _REQUEST

    def _read(self, run_id: str) -> Reading:
        return Reading(self._ledger, reads.run(self._ledger, self._backend.tenant, run_id), self._redaction)
