"""The tool with which a model reads back what a cut has hidden. Its docstring is written for the model."""

from __future__ import annotations

from functools import cache

from agent_core.perform.room import Room
from agent_core.perform.scope import Scope
from agent_core.prompts.compaction import clipped, part_of
from agent_core.tools.function import Function
from agent_core.tools.signature import BadArguments
from agent_core.values.records import Said, ToolDone

_LONGEST_LISTED_CALL = 200


@cache
def reader_named(name: str) -> Function:
    def read_result(scope: Scope, tool_call_id: str, offset: int = 0) -> str:
        """Read the result of an earlier call that was cleared or is shown only in part.

        Args:
            tool_call_id: The call's id.
            offset: The character at which to start.
        """
        if (text := _result_of(scope, tool_call_id)) is None:
            text = f"No call has the id {tool_call_id!r}. The calls so far:\n{_list_of_calls(scope)}"
        if not 0 <= offset <= len(text):
            raise BadArguments(f"The offset must be from 0 to {len(text)}, which is the result's length.")
        most = min(Room.of(scope, [], name).space.for_a_part, scope.limits.max_tool_result_bytes // 2)
        return part_of(text, offset, most, name, tool_call_id)

    return Function(name, entrypoint=read_result)


def _result_of(scope: Scope, call_id: str) -> str | None:
    for record in reversed(scope.records_with(call_id) if call_id in scope.conversation().call_ids else ()):
        match record:
            case ToolDone(tool=tool) if tool.tool_call_id == call_id:
                return tool.result or ""
            case Said(message=message) if message.tool_call_id == call_id:
                return message.text
    return None


def _list_of_calls(scope: Scope) -> str:
    calls = [call for message in scope.transcript().messages() for call in message.tool_calls or ()]
    lines = (f"{call['id']}: {call['function']['name']}({call['function']['arguments']})" for call in calls)
    return "\n".join(clipped(line, _LONGEST_LISTED_CALL) for line in lines)
