"""Turns what the ledger has of a run into a `Recording`, without its credentials.

Only the fields that are named here get in. So webhooks, traces, Celery's ids and the context's values never do.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache, partial
from itertools import count, dropwhile, takewhile
from typing import Any, NamedTuple

from agent_core.definition.reasoner import REASONER
from agent_core.perform.read_calls import CALL_CUT_OFF
from agent_core.prompts.system import shown_in
from agent_core.run.pauses import EXPIRED, OVERTAKEN
from agent_core.run.transcript import Transcript
from agent_core.support.credentials import Credentials, without_echoed_keys
from agent_core.support.ids import derived_id
from agent_core.support.terminal import printable
from agent_core.values import records as r
from agent_core.values.executions import ToolExecution
from agent_core.values.files import by_kind
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.recording import (
    VERSION,
    FailedAttempt,
    RecordedAnswer,
    RecordedCall,
    RecordedError,
    RecordedFork,
    RecordedMedia,
    RecordedMessage,
    RecordedReply,
    RecordedRun,
    RecordedWait,
    Recording,
    StateEdit,
)
from agent_core.values.request import StateChanges
from agent_core.values.response import RunStatus
from agent_core.values.waits import MESSAGE
from agent_workers.inspection import fates
from agent_workers.ledger import export, outline, past_states, reads, texts, undo
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.export import WholeEntry, WholeRun
from agent_workers.ledger.outline import Outline
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Run, StepStatus
from agent_workers.views import RequestSummary


def document(ledger: Ledger, run: Run) -> dict[str, Any]:
    tree = _Tree(export.read(ledger, run), cache(partial(outline.read, ledger, run)), Credentials())
    info = reads.info(ledger, run.tenant, run.run_id)
    recorded = _Exporter(tree, run.run_id).run(info)
    if tree.runs[run.run_id].state.spec.is_fork:
        recorded.fork = RecordedFork(of=info.forked_from, at=info.forked_at)
    return tree.credentials.hidden_everywhere(Recording(version=VERSION, run=recorded).to_dict())


def as_file(document: Mapping[str, Any], *, only_ascii: bool = False) -> str:
    """The document as indented JSON, in which no character can act on a terminal."""
    text = json.dumps(document, indent=2, ensure_ascii=only_ascii)
    return re.sub("[^\n -~]", lambda found: _shown(found[0]), text) + "\n"


def _shown(character: str) -> str:
    return character if printable(character) == character else f"\\u{ord(character):04x}"


class _Tree(NamedTuple):
    runs: Mapping[str, WholeRun]
    outline: Callable[[], Outline]
    credentials: Credentials


class _Exporter:
    """Exports one run of the tree, and through others of its kind the runs below."""

    def __init__(self, tree: _Tree, run_id: str) -> None:
        self._tree, self._run_id = tree, run_id
        self._whole, self._hide = tree.runs[run_id], tree.credentials.hidden_in
        self._records = [record for entry in self._whole.entries for record in entry.records]

    def run(self, asked: RequestSummary) -> RecordedRun:
        row, state = self._whole.run, self._whole.state
        spec = state.spec
        self._hide([spec.context, state.context])  # they are left out, but a prompt or an error may quote them
        start, edits = self._states()
        run = RecordedRun(
            agent=row.agent if row.root is None else row.agent_name or row.agent,
            status=RunStatus(row.status),
            created_at=datetime.fromtimestamp(int(self._whole.created_at), UTC),
            worker_version=row.version,
            **{name: getattr(spec, name) for name in ("run_id", "tenant", "session_id", "user_id")},
            **{name: self._hide(getattr(spec, name)) for name in ("knowledge_filters", "markdown", "retries")},
            tags=asked.tags,
            metadata=self._hide(asked.metadata),
            context_keys=list(spec.context or ()),
            session_state=None if start is None else StateEdit(set=start),
            last_session_state=self._hide(state.session_state) if start is None else None,
            extra_data=self._hide(state.extra_data),
            reasoning=self._runs(derived_id(self._run_id, REASONER, str(number)) for number in count()),
            replies=self._replies(edits),
            cuts=[str(record) for record in self._records if isinstance(record, r.Cut)],
            failed_attempts=[_failed_attempt(entry) for entry in self._whole.entries if _is_failed_attempt(entry)],
            content=Transcript(self._records).content,
            cancel_reason=state.cancel_reason,
        )
        self._add_opening(run, asked.message)
        if error := state.error:
            message = without_echoed_keys(error.message)
            run.error = RecordedError(code=error.code, message=message, http_status=error.http_status)
        if run.replies and run.status is RunStatus.completed:
            run.replies[-1].cut_off |= bool(state.cut_off)
            for call in run.replies[-1].calls:  # no request followed, so a tool may have raised `StopAgentRun`
                call.stopped_the_run = call.failed and not (call.refused or call.lacks_consent)
        if self._is_workflow:
            self._add_workflow(run)
        return run

    @property
    def _is_workflow(self) -> bool:
        return any(memo.name == MESSAGE for memo in self._whole.memos.get(self._run_id, ()))

    def _add_workflow(self, run: RecordedRun) -> None:
        [arguments] = (memo.value for memo in self._whole.memos[self._run_id] if memo.name == MESSAGE)
        run.message, run.message_as_sent, run.messages = next(iter(arguments.values()), None), None, []
        run.workflow = self._call(self._run_id, run.agent, {})

    def _states(self) -> tuple[dict[str, Any] | None, dict[str, StateEdit]]:
        """The session state at the start, and each call's edit by its id, as far back as the journal tells."""
        whole, edits = self._whole, dict[str, StateEdit]()
        state, entries = whole.state.session_state, whole.entries
        if given := whole.state.input:
            state, entries = given.state_changes.values if given.state_changes else {}, []
            if given.fork:
                state = StateChanges(values=given.fork.changed, deleted=given.fork.deleted).applied_to(state)
        elif whole.state.spec.is_fork:  # its Prepare moves the state on from the original's start to the fork's
            entries = list(dropwhile(lambda entry: not entry.records, entries))[1:]
        for entry in reversed(entries):
            if past_states.is_unknown(entry.kind, entry.status, entry.undo):
                return {} if past_states.never_had_any(whole.state.session_state) else None, edits
            after, state = state, undo.apply(entry.undo or "", state)
            done = next((record.tool for record in entry.records if isinstance(record, r.ToolDone)), None)
            if done and entry.undo and entry.kind == "tool":
                edit = StateEdit.between(state, after)
                edit.set, edit.appended = self._hide(edit.set), self._hide(edit.appended)
                edits[done.tool_call_id] = edit
        return self._hide({key: value for key, value in state.items() if key not in past_states.IDS}), edits

    def _add_opening(self, run: RecordedRun, message: Any) -> None:
        """Sorts the messages before the first reply into the agent's, the session's and the caller's."""
        given, is_fork = self._whole.state.input, self._whole.state.spec.is_fork
        if given and not given.fork:  # the run never got as far as building its messages
            whole = [each for each in (given.message, *(given.messages or ())) if isinstance(each, Message)]
            run.message = None if isinstance(given.message, Message) or (whole and not given.message) else message
            run.media, run.messages = _media(given.media), list(map(_message, whole))
            return
        records = list(takewhile(lambda record: not isinstance(record, r.Replied), self._records))
        records += given.fork.said if given and given.fork else ()
        said = [record.message for record in records if isinstance(record, r.Said)]
        added = list(takewhile(lambda each: not (each.keep_in_history or each.from_history), said))
        own = [each for each in said[len(added) :] if (each.keep_in_history or is_fork) and not each.from_history]
        run.prompt, run.history = list(map(_message, added)), [_message(each) for each in said if each.from_history]
        shown = shown_in(added[0].text if added else "")
        run.memories, run.time = [each.memory for each in shown.memories], shown.time
        run.summary = shown.summary.summary if shown.summary else None
        run.references = next((each.references.references for each in records if isinstance(each, r.Found)), None)
        is_whole = isinstance(message, Message) or (isinstance(message, dict) and "role" in message)
        # A run that was given only `messages` is listed with its user's last words as its message.
        stands_in = message == texts.latest_words(own) and [each.content for each in own] != [message]
        if own and message is not None and not (is_whole or is_fork or stands_in):
            sent = _message(own.pop(0))
            run.message, run.media = message, sent.media
            run.message_as_sent = None if sent.content == run.message else sent.content
        run.messages = list(map(_message, own))

    def _replies(self, edits: Mapping[str, StateEdit]) -> list[RecordedReply]:
        replies, calls, spent = list[RecordedReply](), dict[str, RecordedCall](), None
        for record in self._records:
            match record:
                case r.Spent():
                    spent = record
                case r.Replied() if spent:
                    replies.append(self._reply(record, spent))
                    calls = {call.id: call for call in replies[-1].calls}
                case r.ToolDone(tool=tool):
                    self._add_result(call := calls[tool.tool_call_id], tool)
                    call.messages, call.session_state = list(map(_message, record.messages or ())), edits.get(call.id)
                    replies[-1].cut_off |= call.result == CALL_CUT_OFF
                case r.Produced(call_id=str(call_id)) if call_id in calls:  # a fork also has its original's
                    calls[call_id].media = _media(by_kind(record.files))
                case r.Said() if replies:
                    replies[-1].messages_after.append(_message(record.message))
        self._add_unfinished(calls)
        return replies

    def _add_unfinished(self, last_calls: Mapping[str, RecordedCall]) -> None:
        row, state = self._whole.run, self._whole.state
        known = fates.of_calls(self._tree.outline(), row, state) if state.calls else {}
        for each in state.calls:
            if each.status != "done" and (call := last_calls.get(each.tool.tool_call_id)):
                is_open = each.status == "waiting" and each.tool.is_paused
                call.answer = RecordedAnswer(decision="awaited") if is_open else self._answer(call, each.tool)
                call.fate = without_echoed_keys(str(known[call.id])) if call.id in known else None

    def _reply(self, replied: r.Replied, spent: r.Spent) -> RecordedReply:
        written = ((call["id"], call["function"]) for call in replied.message.tool_calls or ())
        return RecordedReply(
            model=spent.model,
            reasoning=replied.reasoning or "",
            text=replied.message.text,
            calls=[self._call(call_id, each["name"], json.loads(each["arguments"])) for call_id, each in written],
            usage=spent.usage,
            cost=spent.cost,
            seconds=spent.time,
        )

    def _call(self, call_id: str, name: str, arguments: dict[str, Any]) -> RecordedCall:
        """A call with what it has started and waited for. Its steps' results are left out, as no model saw them."""
        call = RecordedCall(id=call_id, name=name, arguments=arguments)
        call.runs = self._runs([derived_id(self._run_id, call_id)])
        memos = sorted(self._whole.memos.get(call_id, ()), key=lambda memo: _in_natural_order(memo.name))
        names = {memo.name for memo in memos}
        for memo in memos:
            if memo.name.startswith("step:"):
                call.steps.append(memo.name.removeprefix("step:"))
            elif child := re.fullmatch(r"(.*#\d+)/(\d+)", memo.name):
                call.runs += self._runs([derived_id(self._run_id, call_id, *child.groups())], started_by=memo.name)
            elif memo.name != MESSAGE and f"{memo.name}/0" not in names:
                value, timed_out = self._hide(memo.value), memo.error is not None
                call.waits.append(RecordedWait(name=memo.name, about=memo.about, value=value, timed_out=timed_out))
        return call

    def _runs(self, run_ids: Iterable[str], started_by: str | None = None) -> list[RecordedRun]:
        """The runs with these ids, up to the first that never started."""
        exporters = (_Exporter(self._tree, each) for each in takewhile(self._tree.runs.get, run_ids))
        return [each.run(RequestSummary()).model_copy(update={"started_by": started_by}) for each in exporters]

    def _add_result(self, call: RecordedCall, tool: ToolExecution) -> None:
        result, call.failed, call.answer = tool.result or "", bool(tool.tool_call_error), self._answer(call, tool)
        call.result = without_echoed_keys(result) if call.failed else result
        call.seconds = tool.metrics.get("time") if tool.metrics else None
        if call.failed and result.startswith(("There is no tool ", "Bad arguments")):
            call.refused = "by the tool"
        elif call.failed and result.startswith("Not run: ") and not (tool.metrics or call.answer):
            call.refused = "before the tool"

    def _answer(self, call: RecordedCall, tool: ToolExecution) -> RecordedAnswer | None:
        answer = RecordedAnswer(by=tool.confirmed_by, note=tool.confirmation_note)
        if tool.tool_call_error and tool.result in (EXPIRED, OVERTAKEN):
            answer.decision = "unanswered"
        elif tool.confirmed is not None:
            answer.decision = "approved" if tool.confirmed else "rejected"
        elif tool.user_input_schema is not None:
            answer.decision = "filled in"
        if answer.decision and tool.tool_args != call.arguments:
            answer.arguments = self._hide(tool.tool_args)
        return answer if answer.decision or answer.by else None


def _is_failed_attempt(entry: WholeEntry) -> bool:
    """A failure that no call's result tells of. A notification's is left out, since it may quote the webhook."""
    has_result = any(isinstance(record, r.ToolDone) for record in entry.records)
    return entry.status in (StepStatus.retried, StepStatus.failed) and entry.kind != NOTIFICATION and not has_result


def _failed_attempt(entry: WholeEntry) -> FailedAttempt:
    return FailedAttempt(kind=entry.kind, name=entry.name, error=without_echoed_keys(entry.error or ""))


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _message(message: Message) -> RecordedMessage:
    same = {name: getattr(message, name) for name in ("role", "name", "tool_calls", "tool_call_id")}
    return RecordedMessage(**same, content=message.content, media=_media(vars(message)))


def _media(fields: Mapping[str, Any]) -> RecordedMedia:
    return RecordedMedia(**{name: fields.get(name) or None for name in MEDIA_FIELDS})
