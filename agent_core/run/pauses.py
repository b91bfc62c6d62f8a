"""A person's answers to the calls that paused a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from agent_core.errors import Conflict
from agent_core.run import calls, fans, waits
from agent_core.run.decision import Decision
from agent_core.tools.answer_checks import problems
from agent_core.tools.parameters import arguments_from, parameters_in
from agent_core.tools.readable import text_of
from agent_core.values.executions import Answer, ToolExecution
from agent_core.values.limits import Limits, size_of
from agent_core.values.outcomes import Resume, Retry
from agent_core.values.request import RunSpec
from agent_core.values.shape import clean, explain
from agent_core.values.state import Call, RunState

EXPIRED = "Not run: nobody answered before the request expired, so it was declined."
OVERTAKEN = "Not run: the user sent a new message instead of an answer."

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
    if (arguments := _new_arguments(asked, given)) is None:
        return []
    found = problems(parameters_in(asked), to_jsonable_python(arguments), asked.tool_args or {})
    return [f"{asked.tool_name}: {sentence}" for sentence in found.values()]


def _new_arguments(asked: ToolExecution, given: ToolExecution) -> dict[str, Any] | None:
    """What the tool is to run with. None if it won't run, or is approved as the model called it."""
    if asked.requires_user_input:
        values = {
            field.name: field.value for field in (*(asked.user_input_schema or ()), *(given.user_input_schema or ()))
        }
        return arguments_from(values, parameters_in(asked))
    is_edited = asked.requires_confirmation and given.confirmed is True and given.tool_args != asked.tool_args
    return given.tool_args if is_edited else None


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
    try:
        given = Answer.from_dict(tool) if isinstance(tool, dict) else tool
    except ValidationError as error:
        raise ValueError(f"An answer is wrong: {explain(error)}") from None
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


def change_options(spec: RunSpec, resume: Resume | Retry) -> None:
    """Applies the options that came with a caller's answers, or with a retry.

    Knowledge filters are merged into the run's, and any other option replaces the run's value.
    """
    given = {name: value for name, value in resume if name in RunSpec.model_fields and value is not None}
    given["knowledge_filters"] = ((spec.knowledge_filters or {}) | given.get("knowledge_filters", {})) or None
    for name, value in given.items():
        setattr(spec, name, value)


def has_expired(asked: ToolExecution, now: float) -> bool:
    return asked.expires_at is not None and asked.expires_at <= now


def declined(asked: ToolExecution, why: str) -> ToolExecution:
    """An answer of the runtime's own, which ends any kind of paused call with `why` as its result."""
    return ToolExecution(tool_call_id=asked.tool_call_id, confirmed=False, result=why, tool_call_error=True)


def answer(decision: Decision, answers: list[ToolExecution]) -> None:
    """Applies a caller's answers. Calls that get no answer go on waiting."""
    given = {tool.tool_call_id: tool for tool in answers}
    for child in decision.state.children:
        if childs_answers := [given[tool.tool_call_id] for tool in child.waiting if tool.tool_call_id in given]:
            child.answers, child.waiting = childs_answers, []
    fans.go_on(decision)
    for call in decision.state.calls:
        if call.wait and call.wait.question and (reply := given.get(call.wait.question.tool_call_id)):
            _note_who_answered(call.tool, reply)
            waits.end(decision, call, reply.confirmed is True)
        if call.status != "waiting":
            continue
        if call.child:
            call.status = "new" if call.child.answers else "waiting"
        elif call.tool.tool_call_id in given:
            _answer(decision, call, given[call.tool.tool_call_id])


def _note_who_answered(tool: ToolExecution, given: ToolExecution) -> None:
    if given.confirmed_by:
        tool.confirmed_by, tool.confirmed_at = given.confirmed_by, given.confirmed_at


def _answer(decision: Decision, call: Call, given: ToolExecution) -> None:
    """Copies only the fields that this kind of pause asks for, so that an answer can't switch to another tool."""
    tool = call.tool
    call.status = "new"
    _note_who_answered(tool, given)
    if tool.external_execution_required or given.tool_call_error:
        tool.confirmed = False if tool.requires_confirmation else None
        calls.finish(decision, call, given.result or "", error=bool(given.tool_call_error))
        return
    if (arguments := _new_arguments(tool, given)) is not None:
        call.edited_from, tool.tool_args = tool.tool_args or {}, arguments
    tool.parameters = tool.answer_error = None
    if tool.requires_user_input:
        for field in tool.user_input_schema or ():
            field.value = (arguments or {}).get(field.name)
        return
    tool.confirmed, tool.confirmation_note = given.confirmed is True, given.confirmation_note
    tool.confirmed_by, tool.confirmed_at = given.confirmed_by, given.confirmed_at
    if not tool.confirmed:
        calls.finish(decision, call, f"The user declined this call. {tool.confirmation_note or ''}".strip(), error=True)
