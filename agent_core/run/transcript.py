"""Reads a run's records as a conversation and as a response."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent_core.values import records as r
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.messages import Message
from agent_core.values.response import ExtraData, References, RunResponse, RunStatus
from agent_core.values.state import RunState


class Transcript:
    def __init__(self, records: Iterable[r.Record] = ()) -> None:
        self.records: list[r.Record] = []
        self.asked = ""
        self.call_ids: set[str] = set()
        self.size = 0
        """Characters in the messages, from which tokens are estimated."""
        self._messages_and_call_ids: list[tuple[Message, list[str]]] = []
        self._messages: list[Message] = []
        self._results_at, self._unordered = 0, False
        self._results: dict[str, tuple[r.ToolDone, Message]] = {}
        self._texts: list[str] = []
        self._structured: r.Structured | None = None
        self._metrics: list[dict[str, Any]] = []
        self._references: list[References] = []
        self._reasoned: r.Reasoned | None = None
        self._events: list[RunResponseEvent] = []
        self.extend(records)

    def extend(self, records: Iterable[r.Record]) -> None:
        for record in records:
            self.records.append(record)
            match record:
                case r.Asked():
                    self.asked = record.text
                case r.Said():
                    self._add(record.message)
                    self._append_message(record.message, [])
                case r.Replied():  # the reply's Spent record comes just before this one
                    message = record.message.model_copy(update={"metrics": self._metrics[-1]})
                    self._append_message(message, self._add(message))
                    self._texts += [message.text] if record.shown else []
                case r.ToolDone(tool=tool):
                    asked_at = self._messages_and_call_ids[-1][0].created_at
                    result = Message(
                        role="tool", content=tool.result, tool_call_id=tool.tool_call_id, created_at=asked_at
                    )
                    self._add(result)
                    self._results[tool.tool_call_id] = (record, result)
                    self._unordered = True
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

    def _add(self, message: Message) -> list[str]:
        ids = [call["id"] for call in message.tool_calls or ()]
        self.call_ids.update(ids)
        self.size += len(message.text) + len(str(message.tool_calls or ""))
        return ids

    def _append_message(self, message: Message, call_ids: list[str]) -> None:
        self._order_results()
        self._messages_and_call_ids.append((message, call_ids))
        self._messages.append(message)
        self._results_at = len(self._messages)

    def _order_results(self) -> None:
        """Puts the latest reply's tool results in call order. They arrive in any order, and are sorted on demand."""
        if not self._unordered:
            return
        done = [self._results[call_id] for call_id in self._messages_and_call_ids[-1][1] if call_id in self._results]
        extras = (extra for record, _ in done for extra in record.messages or ())
        self._messages[self._results_at :] = [*(result for _, result in done), *extras]
        self._unordered = False

    def messages(self) -> list[Message]:
        self._order_results()
        return self._messages.copy()

    @property
    def content(self) -> Any:
        return self._structured.value if self._structured else "".join(self._texts)

    def response(self, state: RunState) -> RunResponse:
        tools = self._tools(state)
        steps = self._reasoned.steps if self._reasoned else None
        extra = ExtraData(reasoning_steps=steps, references=self._references or None)
        return RunResponse(
            content=self.content,
            content_type=self._structured.type_name if self._structured else "str",
            status=state.status,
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
            metrics={name: [call[name] for call in self._metrics] for name in next(iter(self._metrics), ())},
            cost=state.cost,
            reasoning_content=self._reasoned.text if self._reasoned else None,
            events=self._events or None,
            extra_data=extra if steps or self._references else None,
        )

    def _tools(self, state: RunState) -> list[ToolExecution]:
        # The waiting calls are copied, since the caller answers a pause by editing them.
        paused = state.status is RunStatus.paused
        waiting = {tool.tool_call_id: tool.model_copy(deep=True) for tool in state.waiting if paused}
        tools = [
            self._results[call_id][0].tool if call_id in self._results else waiting.pop(call_id)
            for _, call_ids in self._messages_and_call_ids
            for call_id in call_ids
            if call_id in self._results or call_id in waiting
        ]
        return [*tools, *waiting.values()]


def last_event(state: RunState, response: RunResponse) -> RunResponseEvent:
    """The event with which a run ends or pauses."""
    if state.status is RunStatus.error and state.error:
        return RunResponseEvent(event=RunEvent.run_error, content=state.error.message, code=state.error.code)
    if state.status is RunStatus.cancelled:
        return RunResponseEvent(event=RunEvent.run_cancelled, reason=state.cancel_reason)
    if state.status is RunStatus.paused:
        return RunResponseEvent(event=RunEvent.run_paused, content=response.content, tools=response.tools)
    return RunResponseEvent(event=RunEvent.run_completed, content=response.content, content_type=response.content_type)
