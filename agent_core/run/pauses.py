"""What a person's answers mean for the calls that paused a run. `answers.py` has checked them by then."""

from __future__ import annotations

from typing import Any

from agent_core.run import calls, fans, waits
from agent_core.run.decision import Decision
from agent_core.tools.parameters import arguments_from, parameters_in
from agent_core.values.executions import ToolExecution
from agent_core.values.outcomes import Resume, Retry
from agent_core.values.request import RunSpec
from agent_core.values.state import Call

EXPIRED = "Not run: nobody answered before the request expired, so it was declined."
OVERTAKEN = "Not run: the user sent a new message instead of an answer."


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


def new_arguments(asked: ToolExecution, given: ToolExecution) -> dict[str, Any] | None:
    """What the tool is to run with. None if it won't run, or is approved as the model called it."""
    if asked.requires_user_input:
        values = {
            field.name: field.value for field in (*(asked.user_input_schema or ()), *(given.user_input_schema or ()))
        }
        return arguments_from(values, parameters_in(asked))
    is_edited = asked.requires_confirmation and given.confirmed is True and given.tool_args != asked.tool_args
    return given.tool_args if is_edited else None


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
    if (arguments := new_arguments(tool, given)) is not None:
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
