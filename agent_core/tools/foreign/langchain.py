"""LangChain's tools. Each is called through its own `invoke`, so its validation, callbacks and error handlers hold."""

from __future__ import annotations

import dis
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_tb
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from agent_core.errors import RetryAgentRun
from agent_core.models.portable_schema import without
from agent_core.tools.callables import open_parameters
from agent_core.tools.context import ToolContext
from agent_core.tools.foreign.shapes import classes_in, has, hint_or_any
from agent_core.tools.signature import BadArguments, schema_of
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.shape import explain

_NEED_A_GRAPH = {"InjectedState", "InjectedStore", "ToolRuntime", "_DirectlyInjectedToolArg"}
_NEEDS = "(require|need)s?{0}|{0}(required|needed)"
_PAUSES = {
    "requires_confirmation": _NEEDS.format(r"[a-z]*(confirm|confirmation|approval)"),
    "requires_user_input": _NEEDS.format("(user|human)input"),
    "external_execution": _NEEDS.format("externalexecution") + "|externalexecution",
}
"""LangChain has no flags that pause, so applications keep their own. These match a name's letters, in lower case."""
_MEDIA = {"image": Image, "image_url": Image, "audio": Audio, "video": Video, "file": File}


def options_of(tool: Any) -> dict[str, Any]:
    if extras := getattr(tool, "extras", None):
        raise ValueError(f"LangChain's tool {tool.name!r} sets extras ({', '.join(extras)}), which aren't sent here.")
    injected = _injected(tool)
    return {
        "name": re.sub(r"[^\w-]", "_", tool.name),  # `Function` refuses other letters: as _, two names could become one
        "description": tool.description,
        "parameters": without(_parameters(tool), injected),
        "entrypoint": _entrypoint(tool, injected),
        "show_result": tool.return_direct,
        "stop_after_tool_call": tool.return_direct,
        "user_input_fields": _flag(tool, "userinputfields"),
        **{option: bool(_flag(tool, names)) for option, names in _PAUSES.items()},
    }


def _flag(tool: Any, names: str) -> Any:
    """The first true value under one of these names, in an attribute of any kind or in the metadata."""

    def matches(name: object) -> bool:
        return bool(re.fullmatch(names, re.sub("[^a-z]", "", str(name).lower())))

    attributes = (*dir(type(tool)), *vars(tool), *(getattr(tool, "model_extra", None) or ()))
    values = [getattr(tool, name) for name in attributes if matches(name)]
    values += [value for name, value in (tool.metadata or {}).items() if matches(name)]
    return next(filter(None, values), None)


def _parameters(tool: Any) -> dict[str, Any]:
    if tool.args_schema is None and has(tool, "func"):  # a `Tool`, which takes one text
        return {"type": "object", "properties": tool.args, "required": list(tool.args)}
    if not isinstance(schema := tool.tool_call_schema, dict):
        schema = schema_of(schema) if issubclass(schema, BaseModel) else schema.schema()
    return {"properties": {}} | {key: value for key, value in schema.items() if key not in ("title", "description")}


def _entrypoint(tool: Any, injected: dict[str, bool]) -> Callable[..., Any]:
    def call(_tool_context: ToolContext, **arguments: Any) -> Any:
        with _naming_bad_arguments():
            return _result(tool.invoke(*_request(tool, injected, _tool_context, arguments)))

    async def call_async(_tool_context: ToolContext, **arguments: Any) -> Any:
        with _naming_bad_arguments():
            return _result(await tool.ainvoke(*_request(tool, injected, _tool_context, arguments)))

    chosen = call_async if _is_only_async(tool) else call
    chosen.__module__ = getattr(_code_of(tool), "__module__", "")  # tools of one module and name share a rate limit
    return chosen


@contextmanager
def _naming_bad_arguments() -> Iterator[None]:
    """The tool's own code may raise a validation error too, after it has acted. Only the traceback tells them apart."""
    try:
        yield
    except ValueError as error:
        if all(frame.f_code.co_name != "_parse_input" for frame, _ in walk_tb(error.__traceback__)):
            raise
        raise BadArguments(
            f"Bad arguments: {explain(error) if isinstance(error, ValidationError) else error}"
        ) from error


def _code_of(tool: Any) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def _is_only_async(tool: Any) -> bool:
    """A subclass must define `_run`. One that works only in `_arun` has a `_run` that is empty or raises an error."""
    if has(tool, "func", "coroutine"):
        return tool.func is None
    has_own_arun = sum("_arun" in vars(kind) for kind in type(tool).__mro__) > 1
    return has_own_arun and _is_a_stub(tool._run) and "NotImplementedError" not in tool._arun.__code__.co_names


def _is_a_stub(method: Any) -> bool:
    """True if it names nothing but exceptions, or has no way to return."""
    code = method.__code__
    only_raises = not any(each.opname.startswith("RETURN") for each in dis.get_instructions(code))
    return only_raises or all(name.endswith(("Error", "Exception")) for name in code.co_names)


def _injected(tool: Any) -> dict[str, bool]:
    """The arguments that come from the run's context, each with whether the tool needs it."""
    function, found = _code_of(tool), []
    with suppress(ValueError):  # some built-ins have no signature
        parameters = open_parameters(function).items()
        found += [(name, [hint_or_any(function, each)], each.default is each.empty) for name, each in parameters]
    if isinstance(schema := tool.args_schema, type) and issubclass(schema, BaseModel):
        found += [
            (name, [each.annotation, *each.metadata], each.is_required()) for name, each in schema.model_fields.items()
        ]
    elif isinstance(schema, type):  # Pydantic 1
        found += [(name, [each.annotation], each.required) for name, each in vars(schema)["__fields__"].items()]
    injected = {}
    for name, hints, is_needed in found:
        kinds = [kind.__name__ for hint in hints for kind in classes_in(hint)]
        if refused := next((kind for kind in kinds if kind in _NEED_A_GRAPH), None):
            raise TypeError(f"LangChain's tool {tool.name!r} takes {name!r} as {refused}, which only a graph supplies.")
        if "InjectedToolArg" in kinds and "InjectedToolCallId" not in kinds:
            injected[name] = is_needed
    return injected


def _request(tool: Any, injected: dict[str, bool], run: ToolContext, arguments: dict[str, Any]) -> tuple[Any, Any]:
    """The tool call and the `RunnableConfig` for `invoke`."""
    for name, is_needed in injected.items():
        if name in arguments:  # it may say whose data the tool reads, so the model must never choose it
            raise BadArguments(f"Bad arguments: {name}: Extra inputs are not permitted")
        if is_needed and name not in run.context:
            raise BadArguments(f"Not run: the run's context has no {name!r}, which the tool takes from it.")
    arguments = arguments | {name: run.context[name] for name in injected if name in run.context}
    call = {"type": "tool_call", "id": run._entry.call_id, "name": tool.name, "args": arguments}
    ids = {"thread_id": run.session_id, "user_id": run.user_id, "tenant": run.tenant}
    return call, {"configurable": {**run.context, **{name: value for name, value in ids.items() if value}}}


def _result(message: Any) -> Any:
    if not has(message, "content", "status"):
        raise RetryAgentRun(f"The tool ran, but it returned a {type(message).__name__}, which only a graph can apply.")
    parts = [message.content] if isinstance(message.content, str) else list(map(_part, message.content))
    text = "\n".join(part for part in parts if isinstance(part, str)) if parts else "[]"
    if message.status == "error":  # the tool's own handler has worded it, and a retry would change nothing
        raise RetryAgentRun(text)
    files = [part for part in parts if not isinstance(part, str)]
    files += [] if message.artifact is None else [_artifact(message.artifact)]
    return [*filter(None, [text]), *files] if files else text


def _part(block: Any) -> Any:
    """A content block as text or a medium, in LangChain's own form, OpenAI's or Anthropic's."""
    match block:
        case str(text) | {"type": "text" | "text-plain", "text": str(text)}:
            return text
        case {"type": str(kind)} if kind in _MEDIA and (url := _url(block.get("source") or block.get(kind) or block)):
            return _MEDIA[kind](url=url, filename=block.get("filename"))
    return json.dumps(block, ensure_ascii=False, default=str)


def _url(source: Any) -> str | None:
    match source:
        case str(url) | {"url": str(url)} | {"file_data": str(url)}:
            return url
        case {"base64": str(data)} | {"data": str(data)}:
            mime_type = source.get("mime_type") or source.get("media_type") or "application/octet-stream"
            return f"data:{mime_type};base64,{data}"
    return None


def _artifact(value: Any) -> File:
    """An artifact is for the caller and not the model, as a file's content is."""
    if isinstance(value, File):
        return value
    if isinstance(value, bytes):
        return File(content=value, filename="artifact")
    return File(
        content=to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=str), filename="artifact.json"
    )
