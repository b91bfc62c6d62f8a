"""The fields of Agno's `Function` and `Toolkit`. Each is carried over, known to change nothing, or refused."""

from __future__ import annotations

import inspect
import re
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from agent_core.models.portable_schema import as_one_object, without
from agent_core.tools.callables import layers, name_of
from agent_core.tools.foreign import agno_calls, forms
from agent_core.tools.foreign.shapes import AgnoFunction, approval_of, fits, has, toolkits_method
from agent_core.tools.options import PAUSES
from agent_core.tools.signature import Signature

_SAME_HERE = (
    *("name", "description", "strict", "instructions", "add_instructions", "show_result", "stop_after_tool_call"),
    *("cache_results", "cache_dir", "cache_ttl", "user_input_fields", *PAUSES),
)
_TRANSLATED = (
    *("entrypoint", "parameters", "skip_entrypoint_processing", "user_input_schema", "approval_type"),
    *("pre_hook", "post_hook", "tool_hooks"),
)
_LABELS = (
    *("title", "annotations", "has_side_effects", "owning_toolkit", "external_execution_silent"),
    "sanitize_arguments",
)
"""These change neither what Agno sends to a model nor how it makes a call."""

_LISTS = {
    "requires_confirmation_tools": "requires_confirmation",
    "external_execution_required_tools": "external_execution",
    "stop_after_tool_call_tools": "stop_after_tool_call",
    "show_result_tools": "show_result",
}
_SOUNDS_LIKE_A_PAUSE = re.compile("confirm|approv|user_input|external_execution")
_UNSET_PARAMETERS = {"type": "object", "properties": {}, "required": []}


def options_of(function: Any) -> dict[str, Any]:
    """For an Agno `Function`, or a plain function that was written for Agno."""
    given = vars(function) if fits(function, AgnoFunction) else _fields_of_plain(function)
    name, entrypoint = given["name"], given["entrypoint"]
    _refuse_unknown_fields(function, name)
    options = {field: given[field] for field in _SAME_HERE if given.get(field) is not None}
    options |= _approval(name, given.get("approval_type") or (entrypoint and approval_of(entrypoint)), options)

    adapter = agno_calls.Adapter(name, function)
    options |= {hook: adapter.side_hook(given[hook]) for hook in ("pre_hook", "post_hook") if given.get(hook)}
    options["tool_hooks"] = [adapter.tool_hook(hook) for hook in given.get("tool_hooks") or ()] or None
    options["entrypoint"] = entrypoint and adapter.entrypoint(entrypoint)
    if given.get("skip_entrypoint_processing") or given.get("parameters", _UNSET_PARAMETERS) != _UNSET_PARAMETERS:
        options["parameters"] = _parameters(given, options["entrypoint"], adapter.supplied)
    return options | _form(name, options)


def _fields_of_plain(function: Callable[..., Any]) -> dict[str, Any]:
    """A toolkit's method keeps the pauses that the toolkit has for it, also when it is given alone."""
    given = {"name": name_of(function), "entrypoint": function}
    if (method := toolkits_method(function)) is None:
        return given
    toolkit, names = method.__self__, {method.__name__}
    for name, each in functions_of(toolkit).items():
        if method in layers(each.entrypoint):
            names.add(name)
            given |= {field: value for field in (*PAUSES, "user_input_fields") if (value := getattr(each, field))}
    return given | {option: True for name in names for option in _listed(toolkit, name) if option in PAUSES}


def _listed(toolkit: Any, name: str) -> list[str]:
    """The options that the toolkit's lists of names turn on for this tool."""
    return [option for field, option in _LISTS.items() if name in getattr(toolkit, field, ())]


def _refuse_unknown_fields(function: Any, name: str) -> None:
    """A field of a later Agno, or of a subclass, may be a guard. So none that was set is passed over."""
    for field, declared in getattr(type(function), "model_fields", {}).items():
        value = getattr(function, field)
        is_set = value != declared.get_default(call_default_factory=True)
        if field not in (*_SAME_HERE, *_TRANSLATED, *_LABELS) and (is_set or _is_a_pause(field, value)):
            raise ValueError(f"Agno's tool {name!r} sets {field}, which can't be honoured here.")


def _is_a_pause(field: str, value: object) -> bool:
    return bool(_SOUNDS_LIKE_A_PAUSE.search(field) and value)


def _approval(name: str, kind: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Both kinds of `@approval` come to a pause here, since every pause is stored with who answered it."""
    if kind not in (None, "required", "audit"):
        raise ValueError(f"Agno's tool {name!r} has the approval_type {kind!r}, which can't be honoured here.")
    return {"requires_confirmation": True} if kind and not any(map(options.get, PAUSES)) else {}


def _parameters(given: dict[str, Any], entrypoint: Callable[..., Any] | None, supplied: set[str]) -> dict[str, Any]:
    """The tool's own schema. If Agno wrote it, it lacks what a person fills in, and may have what a run supplies."""
    schema = without(given["parameters"], supplied)
    properties = as_one_object(schema).get("properties", {})
    if entrypoint and (for_a_person := given["user_input_fields"]):
        declared = Signature(entrypoint).schema["properties"]
        properties = {name: declared[name] for name in for_a_person if name in declared} | properties
    for field in given["user_input_schema"] or ():
        if field.name not in (*properties, *supplied, "self"):
            raise ValueError(f"Tool {given['name']!r} has no parameter {field.name!r}, which user_input_schema names.")
    return schema | {"properties": properties}


def _form(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Agno pauses at two tools that have no flag, and that it knows by name. Their functions only claim an answer."""
    if (entrypoint := options["entrypoint"]) is None:
        return {}
    if name == "ask_user" and entrypoint.__module__.startswith("agno."):
        raise ValueError("Agno's tool 'ask_user' offers choices, which a pause here can't. Use UserControlFlowTools.")
    if name != "get_user_input" or "user_input_fields" not in inspect.signature(entrypoint).parameters:
        return {}
    description = options.get("description") or Signature(entrypoint).description
    return {
        "description": description,
        "parameters": forms.parameters(),
        "entrypoint": forms.answers,
        "requires_user_input": True,
    }


def tools_in(toolkit: Any) -> list[tuple[Any, dict[str, Any]]]:
    """Each of a toolkit's functions, with the options that the toolkit adds to its own.

    Agno has applied `include_tools`, `exclude_tools` and the cache's options to them already.
    """
    _refuse_what_cannot_hold(toolkit)
    functions, connect = functions_of(toolkit), _connecting(toolkit)
    offered = [function.entrypoint for function in functions.values()]  # perhaps under other names than their own
    left_out = [each for each in getattr(toolkit, "tools", None) or () if each not in offered]
    known = [*functions, *(getattr(each, "name", None) or name_of(each) for each in left_out)]
    known += toolkit.exclude_tools or ()
    for field in _LISTS:
        if unknown := [name for name in getattr(toolkit, field, ()) if name not in known]:
            problem = f"Toolkit {toolkit.name!r} has no tool {unknown[0]!r}, which {field} names"
            raise ValueError(f"{problem} (it has: {', '.join(functions)}).")

    def added(name: str, function: Any) -> dict[str, Any]:
        flags = dict.fromkeys(_listed(toolkit, name), True)
        return flags | ({"tool_hooks": [*(options_of(function)["tool_hooks"] or ()), connect]} if connect else {})

    return [(function, added(name, function)) for name, function in functions.items()]


def functions_of(toolkit: Any) -> dict[str, Any]:
    """From Agno 2 on, a tool may have an async twin. Either runs under any driver, so the one that pauses is taken."""
    functions = dict(toolkit.get_functions() if has(toolkit, "get_functions") else toolkit.functions)
    for name, twin in (toolkit.get_async_functions() if has(toolkit, "get_async_functions") else {}).items():
        if name not in functions or (_pauses(twin) and not _pauses(functions[name])):
            functions[name] = twin
    return functions


def settings_of(toolkit: Any) -> list[Any]:
    """The values that `tools_in` and the system message depend on, besides the functions."""
    return [toolkit.instructions, toolkit.add_instructions, *(getattr(toolkit, field, None) for field in _LISTS)]


def _pauses(function: Any) -> bool:
    return any(_is_a_pause(field, value) for field, value in vars(function).items())


def _refuse_what_cannot_hold(toolkit: Any) -> None:
    kind = type(toolkit).__name__
    if inspect.iscoroutinefunction(getattr(toolkit, "connect", None)) or has(toolkit, "__aenter__"):
        raise TypeError(
            f"Agno's {kind} needs a connection that belongs to one event loop, so it can't serve every worker. "
            "For an MCP server, use agent_core.MCPTools."
        )
    if not isinstance(toolkit.instructions, str | None):
        raise TypeError(f"The instructions of Agno's {kind} must be text.")
    for field, value in vars(toolkit).items():
        if field.endswith("_tools") and field not in _LISTS and _is_a_pause(field, value):
            raise ValueError(f"Agno's {kind} sets {field}, which can't be honoured here.")


def _connecting(toolkit: Any) -> Callable[..., Any] | None:
    """A hook that connects before a process's first call. Agno connects for each run, which here spans processes."""
    if not getattr(toolkit, "requires_connect", False):
        return None
    lock, connect_once = threading.Lock(), cache(toolkit.connect)

    def connect(name: str, proceed: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        with lock:
            connect_once()
        return proceed(**arguments)

    return connect
