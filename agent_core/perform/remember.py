"""The requests that write memories and summaries, and what their replies mean."""

from __future__ import annotations

import logging
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from agent_core.models.base import ModelRequest, Reply
from agent_core.models.schema import response_format
from agent_core.perform.scope import Scope
from agent_core.prompts import memory as prompts
from agent_core.prompts.history import exchanges
from agent_core.support.ids import derived_id
from agent_core.tools.arguments import read_arguments
from agent_core.tools.function import as_function
from agent_core.values.effects import CallModel
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.memory_edits import MemoryEdit, edited

log = logging.getLogger(__name__)

_RUNS_IN_A_SUMMARY = 20
"""How many runs the summary model sees. Older runs are covered by the previous summary, which it sees too."""


def add_memory(memory: str, topics: list[str] | None = None) -> None:
    """Note something new about the user."""


def update_memory(memory_id: str, memory: str, topics: list[str] | None = None) -> None:
    """Replace a memory that has changed."""


def delete_memory(memory_id: str) -> None:
    """Delete a memory that the user wants forgotten."""


def clear_memory() -> None:
    """Delete every memory of this user, if they ask for that."""


class MemoryCall:
    """Builds the memory model's request for one user, and turns its reply into edits of that user's memories."""

    def __init__(self, effect: CallModel, scope: Scope) -> None:
        self._effect, self._scope = effect, scope
        state, memory = scope.state, scope.memory
        self._known = edited(memory.get_user_memories(state.spec.user_id), state.memory_edits)
        task = state.call(effect.call_id).tool.tool_args if effect.call_id else None
        self._text: str = task["task"] if task else scope.conversation().asked
        functions = [as_function(add_memory), as_function(update_memory)]
        functions += [as_function(delete_memory)] if memory.delete_memories else []
        functions += [as_function(clear_memory)] if memory.clear_memories else []
        self._tools = {function.name: function for function in functions}

    def request(self) -> ModelRequest:
        tools = [function.definition for function in self._tools.values()]
        return ModelRequest(messages=prompts.remember(self._known, self._text), tools=tools)

    def edits(self, reply: Reply) -> list[MemoryEdit]:
        edits = []
        for index, call in enumerate(reply.tool_calls[: -1 if reply.cut else None]):
            try:
                function = self._tools[call.name]
                arguments = function.signature.validate(read_arguments(call.arguments, function, self._scope.limits))
                edits += self._edit(call.name, index, **arguments)
            except (KeyError, ValueError) as error:
                log.warning("The memory model's call of %r was skipped: %r", call.name, error)
        return edits

    def _edit(self, tool: str, index: int, memory_id: str = "", **fields: Any) -> list[MemoryEdit]:
        known = [memory.memory_id for memory in self._known if memory.memory_id]
        if tool == clear_memory.__name__:
            return [MemoryEdit(memory_id=each) for each in known]
        if tool == add_memory.__name__:
            memory_id = derived_id(self._scope.state.spec.run_id, str(self._effect.id), str(index))
        elif memory_id not in known:
            raise ValueError(f"this user has no memory {memory_id!r}")
        if not fields:
            return [MemoryEdit(memory_id=memory_id)]
        memory = UserMemory(memory_id=memory_id, input=self._text, last_updated=datetime.now(UTC), **fields)
        return [MemoryEdit(memory_id=memory_id, memory=memory)]


class Summary(BaseModel):
    summary: str
    topics: list[str] | None = None


def summary_request(scope: Scope) -> ModelRequest:
    spec, transcript = scope.state.spec, scope.transcript()
    session, runs = scope.storage.head(spec.session_id), scope.storage.runs(spec.session_id, _RUNS_IN_A_SUMMARY)
    earlier = [run for run in runs if run.run_id != spec.run_id and run.user_id == spec.user_id]
    said = exchanges([*earlier, transcript.response(scope.state)])
    messages = prompts.summarise(session.summary(spec.user_id) if session else None, said)
    json_mode = scope.agent.use_json_mode
    return ModelRequest(
        messages=messages, response_format={"type": "json_object"} if json_mode else response_format(Summary)
    )


def summary(fields: dict[str, Any]) -> SessionSummary:
    return SessionSummary(summary=fields["summary"], topics=fields.get("topics"), last_updated=datetime.now(UTC))
