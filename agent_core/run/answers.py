"""Checks a person's answers where they are given, which may be a process without the agent's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from agent_core.errors import Conflict
from agent_core.run.pauses import EXPIRED, declined, has_expired, new_arguments
from agent_core.tools.answer_checks import problems
from agent_core.tools.parameters import parameters_in
from agent_core.tools.readable import text_of
from agent_core.values.executions import Answer, ToolExecution
from agent_core.values.limits import Limits, size_of
from agent_core.values.shape import clean, explaining
from agent_core.values.state import RunState

_UNCHECKED_FIELDS = ("tool_args", "user_input_schema", "result", "parameters")
"""Fields that aren't size-checked when an answer is read.

Callers send back all of a run's tools. In a call that awaits no answer, these fields hold the run's own data, which may
be large and is dropped. In a real answer, `read_answers` checks their size.
"""


def read_answers(
    state: RunState,
    tools: Sequence[ToolExecution | dict[str, Any]],
    now: float,
    limits: Limits,
    was_confirmed: Callable[[str], bool | None] | None = None,
) -> list[ToolExecution]:
    """Checks and returns the items of `tools` that answer a waiting call, with their fields as JSON values.

    It needs no agent, so a client can run it and report a mistake at once. An answer that comes too late declines its
    call. `was_confirmed` gives an earlier answer by its call's id. Without it, only the latest reply's are known.
    """
    if not tools:
        raise ValueError("updated_tools is empty. Pass the paused run's tools, with their answers filled in.")
    waiting = {tool.tool_call_id: tool for tool in state.waiting}
    limits.check_count("answers beyond the run's calls", len(tools) - state.tool_calls - len(waiting))
    latest = {call.tool.tool_call_id: call.tool for call in state.calls}
    was_confirmed = was_confirmed or {call_id: tool.confirmed for call_id, tool in latest.items()}.get
    answers, wrong, results, added = [], list[str](), 0, 0
    for tool in tools:
        given = _read(tool, limits)
        if (asked := waiting.pop(given.tool_call_id, None)) is None:
            _refuse_if_overruled(given, latest.get(given.tool_call_id), was_confirmed)
            continue
        if has_expired(asked, now):
            answers.append(declined(asked, EXPIRED))
            continue
        _check_answer(asked, given)
        result = None if given.result is None else text_of(given.result)
        limits.check("max_tool_result_bytes", "A result's size in bytes", size := size_of(clean(result or "")))
        limits.check_total("The sum of the results", results := results + size)
        fields = _as_json(given.model_copy(update={"result": None, "parameters": None}))
        added += _size_added(fields, _as_json(asked))
        limits.check("max_message_bytes", "The size in bytes of the answers", added)
        fields |= {"result": clean(result), "confirmed_at": given.confirmed_at or int(now)}
        fields |= {} if asked.external_execution_required else {"tool_call_error": None}  # see `declined`
        answers.append(ToolExecution.from_dict(fields))
        wrong += wrong_values(asked, answers[-1])
    if wrong:
        raise ValueError(" ".join(wrong))
    if not answers:
        raise Conflict(f"None of these tool calls awaits an answer in run {state.spec.run_id}: that pause is over.")
    return answers


def wrong_values(asked: ToolExecution, given: ToolExecution) -> list[str]:
    """For each argument of the answer that the tool can't take, a sentence that names it."""
    if (arguments := new_arguments(asked, given)) is None:
        return []
    found = problems(parameters_in(asked), to_jsonable_python(arguments), asked.tool_args or {})
    return [f"{asked.tool_name}: {sentence}" for sentence in found.values()]


def _refuse_if_overruled(
    given: ToolExecution, taken: ToolExecution | None, was_confirmed: Callable[[str], bool | None]
) -> None:
    """A caller must learn that a call has had a different answer. `taken` is the call as it stands, if known."""
    if given.result is not None:  # a finished call that is only being sent back
        return
    if given.confirmed is not None and was_confirmed(given.tool_call_id) is (not given.confirmed):
        how = "declined" if given.confirmed else "approved"
    elif taken and _has_other_values(given, taken):
        how = "answered with other values"
    else:
        return
    raise Conflict(f"Call {given.tool_call_id} has already been {how}, so none of these answers was taken.")


def _has_other_values(given: ToolExecution, taken: ToolExecution) -> bool:
    arguments = taken.tool_args or {}
    if taken.user_input_schema:
        filled = {field.name: field.value for field in given.user_input_schema or () if field.value is not None}
        return any(arguments.get(name) != value for name, value in clean(to_jsonable_python(filled)).items())
    return given.confirmed is True and clean(to_jsonable_python(given.tool_args)) not in (None, arguments)


def _read(tool: ToolExecution | dict[str, Any], limits: Limits) -> ToolExecution:
    with explaining("An answer is wrong: "):
        given = Answer.from_dict(tool) if isinstance(tool, dict) else tool
    if not isinstance(given, ToolExecution):
        raise TypeError(f"An answer must be one of the paused run's tools, or a dict, not {type(tool).__name__}.")
    for part in (given.tool_args, given.result, *(given.user_input_schema or ())):
        limits.check_depth("an answer", part)
    for name, value in given:
        if name not in _UNCHECKED_FIELDS:
            limits.check_value(f"an answer's {name}", value)
    return given


def _as_json(tool: ToolExecution) -> dict[str, Any]:
    return dict(clean(to_jsonable_python(tool)))


def _size_added(given: Any, asked: Any) -> int:
    """The bytes that an answer adds to its call.

    An answer repeats the call's arguments. They aren't counted, or a large call could never be approved.
    """
    if given is None or given == asked:
        return 0
    if isinstance(given, dict) and isinstance(asked, dict):
        new = {key: value for key, value in given.items() if key not in asked}
        return _size_added(new or None, None) + sum(_size_added(given.get(key), asked[key]) for key in asked)
    if isinstance(given, list) and isinstance(asked, list) and len(given) == len(asked):
        return sum(map(_size_added, given, asked))
    return size_of(given)


def _check_answer(asked: ToolExecution, given: ToolExecution) -> None:
    if asked.external_execution_required and given.result is None:
        raise ValueError(f"{asked.tool_name} runs outside the agent: set its result before continuing.")
    if asked.question is not None and given.tool_args not in (None, asked.tool_args):
        raise ValueError("A tool's question takes no edited arguments. Confirm it or decline it as it stands.")
    if not asked.requires_user_input:
        return
    names = [field.name for field in asked.user_input_schema or ()]
    if names and given.user_input_schema is None:
        raise ValueError(f"{asked.tool_name} awaits input: give its user_input_schema, with a value on each field.")
    if unknown := [field.name for field in given.user_input_schema or () if field.name not in names]:
        raise ValueError(f"{asked.tool_name} has no input {unknown[0]!r} (it has: {', '.join(names)}).")
