"""Reads a run's records as a conversation and as a response."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent_core.run.conversation import Conversation
from agent_core.values import records as r
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.files import Attachment, by_kind
from agent_core.values.messages import Message
from agent_core.values.metrics import OTHER_NAMES
from agent_core.values.response import ExtraData, References, RunResponse, RunStatus
from agent_core.values.state import RunState


class Transcript:
    def __init__(self, records: Iterable[r.Record] = ()) -> None:
        self.records: list[r.Record] = []
        self.files: list[Attachment] = []
        self._whole = self.conversation = Conversation()
        """What the model is shown. It is the whole of the messages until there is a cut or a file."""
        self._call_ids: list[str] = []
        self._results: dict[str, ToolExecution] = {}
        self._texts: list[str] = []
        self._structured: r.Structured | None = None
        self._metrics: list[dict[str, Any]] = []
        self._references: list[References] = []
        self._reasoned: r.Reasoned | None = None
        self._reasonings: list[str] = []
        self._events: list[RunResponseEvent] = []
        self.extend(records)

    @property
    def is_all_shown(self) -> bool:
        """Whether the conversation needs nearly all that the transcript holds."""
        return self.conversation is self._whole

    def extend(self, records: Iterable[r.Record]) -> None:
        for record in records:
            self.records.append(record)
            self._add_to_messages(record)
            match record:
                case r.Replied(message=message):
                    self._call_ids += [call["id"] for call in message.tool_calls or ()]
                    self._texts += [message.text] if record.shown else []
                    self._reasonings += [record.reasoning] if record.reasoning else []
                case r.ToolDone(tool=tool):
                    self._results[tool.tool_call_id] = tool
                case r.Produced():
                    self.files += record.files
                case r.Shown():
                    self._texts.append(record.text)
                case r.Structured():
                    self._structured = record
                case r.Spent():
                    self._metrics.append(record.metrics)
                case r.Found():
                    self._references.append(record.references)
                case r.Reasoned():
                    self._reasoned = record
                case r.Kept():
                    self._events.append(record.event)

    def _add_to_messages(self, record: r.Record) -> None:
        if not isinstance(record, r.Cut | r.Produced):
            self._whole.add(record)
        elif self.is_all_shown:
            self.conversation = self._whole.copy()
        if not self.is_all_shown:
            self.conversation.add(record)

    def messages(self) -> list[Message]:
        return self._whole.messages()

    @property
    def content(self) -> Any:
        return self._structured.value if self._structured else "".join(self._texts)

    @property
    def models_reasoning(self) -> str:
        return "\n\n".join(self._reasonings)

    def response(self, state: RunState) -> RunResponse:
        tools = self._tools(state)
        steps = self._reasoned.steps if self._reasoned else None
        extra = ExtraData(reasoning_steps=steps, references=self._references or None)
        reasoning = filter(None, [self._reasoned.text if self._reasoned else "", self.models_reasoning])
        return RunResponse(
            content=self.content,
            content_type=self._structured.type_name if self._structured else "str",
            status=state.status,
            finish_reason=state.finish_reason,
            run_id=state.spec.run_id,
            session_id=state.spec.session_id,
            user_id=state.spec.user_id,
            agent_id=state.agent_id,
            agent_name=state.agent_name,
            model=state.model,
            model_provider=state.model_provider,
            created_at=state.spec.created_at,
            messages=self.messages(),
            tools=tools,
            formatted_tool_calls=[str(tool) for tool in tools],
            metrics=self._metrics_by_name(),
            cost=state.cost,
            reasoning_content="\n\n".join(reasoning) or None,
            events=self._events or None,
            extra_data=extra if steps or self._references else None,
            **by_kind(self.files),
        )

    def _metrics_by_name(self) -> dict[str, list[Any]]:
        found = {name: [call[name] for call in self._metrics] for name in next(iter(self._metrics), ())}
        return found | {alias: found[name].copy() for alias, name in OTHER_NAMES.items() if name in found}

    def _tools(self, state: RunState) -> list[ToolExecution]:
        # The waiting calls are copied, since the caller answers a pause by editing them.
        paused = state.status is RunStatus.paused
        copies = [tool.model_copy(update={"parameters": None}, deep=True) for tool in state.waiting if paused]
        waiting = {tool.tool_call_id: tool for tool in copies}
        tools = [
            self._results.get(call_id) or waiting.pop(call_id)
            for call_id in self._call_ids
            if call_id in self._results or call_id in waiting
        ]
        return [*tools, *waiting.values()]


def last_event(state: RunState, response: RunResponse) -> RunResponseEvent:
    """The event with which a run ends, pauses or begins to rest."""
    if state.resting:
        return RunResponseEvent(event=RunEvent.run_waiting)
    if state.status is RunStatus.error and state.error:
        return RunResponseEvent(event=RunEvent.run_error, content=state.error.message, code=state.error.code)
    if state.status is RunStatus.cancelled:
        return RunResponseEvent(event=RunEvent.run_cancelled, reason=state.cancel_reason)
    if state.status is RunStatus.paused:
        return RunResponseEvent(event=RunEvent.run_paused, content=response.content, tools=response.tools)
    answer = ("content", "content_type", "reasoning_content", "finish_reason")
    return RunResponseEvent(event=RunEvent.run_completed, **{name: getattr(response, name) for name in answer})
