"""Wraps functions that were written for Agno, so that they take what a run here gives and get what Agno would."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection
from functools import update_wrapper
from inspect import Parameter
from types import SimpleNamespace
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from agent_core.tools.callables import name_of, open_parameters
from agent_core.tools.context import ToolContext
from agent_core.tools.foreign.agno_values import AgentView, CallView, result_of
from agent_core.tools.foreign.shapes import agnos_in, classes_in, has, hint_or_any

_FROM_THE_AGENT: dict[str, Callable[[AgentView], Any]] = {
    "agent": lambda agent: agent,
    "run_context": lambda agent: agent,
    "session_state": lambda agent: agent.session_state,
    "dependencies": lambda agent: agent.dependencies,
}
_BY_CLASS = {"Agent": "agent", "RunContext": "run_context", "Team": "team"}
_OF_A_TOOL_HOOK = {
    **dict.fromkeys(("name", "function_name"), "name"),
    **dict.fromkeys(("function", "func", "function_call"), "proceed"),
    **dict.fromkeys(("args", "arguments"), "arguments"),
}
_CONTEXT, _VALIDATED = "_tool_context", "_wrapped_for_validation"


class Adapter:
    """Wraps the entrypoint and the hooks of one tool."""

    def __init__(self, name: str, tool: object) -> None:
        self._name, self._tool = name, tool
        # Agno's `Function` has a private attribute for each value that its release supplies by name.
        private = {each.removeprefix("_") for each in getattr(type(tool), "__private_attributes__", ())}
        self._by_name = private | {"agent", "team", "run_context", "fc"}
        self.supplied: set[str] = set()
        """The entrypoint's parameters that a run fills."""

    def entrypoint(self, function: Callable[..., Any]) -> Callable[..., Any]:
        function, name = _unvalidated(function), self._name
        if has(function, "may_pause"):
            raise TypeError(f"Tool {name!r} is already one of ours, and Agno would hide its options. Pass it as it is.")
        roles, parameters = self._roles(function), open_parameters(function)
        if "self" in parameters:
            raise TypeError(f"Agno's tool {name!r} is a method without its object, so nothing could fill `self`.")
        self.supplied = set(roles)
        kinds = _expected_classes(function, roles)
        tool = self._tool if "fc" in roles.values() else None  # what `call` holds is part of a cached result's key
        takes_agent = bool(_FROM_THE_AGENT.keys() & roles.values())

        def call(*by_position: Any, **values: Any) -> Any:
            agent, fc = AgentView(values.pop("agent") if takes_agent else None), None
            if context := values.pop(_CONTEXT, None):
                fc = CallView(SimpleNamespace(function=_shown(tool, name), arguments=values, result=None))
                fc.call_id = context._entry.call_id
            given = _given(roles, agent, fc=fc) | {key: agent.posing_as(kind) for key, kind in kinds.items()}
            return result_of(function(*by_position, **values | given), agent.added)

        async def call_async(*by_position: Any, **values: Any) -> Any:
            return await call(*by_position, **values)

        own = [
            each.replace(annotation=_fillable(function, each)) for key, each in parameters.items() if key not in roles
        ]
        own += [Parameter(_CONTEXT, Parameter.KEYWORD_ONLY, annotation=ToolContext)] if tool else []
        return _declaring(call_async if inspect.iscoroutinefunction(function) else call, function, own, roles.values())

    def side_hook(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        """A `pre_hook` or a `post_hook`."""
        roles = self._roles_in_hook(hook, {})

        def call(fc: Any, agent: Any = None) -> Any:
            return hook(**_given(roles, AgentView(agent, takes_media=False), fc=CallView(fc)))

        return _declaring(call, hook, [Parameter("fc", Parameter.KEYWORD_ONLY)], roles.values())

    def tool_hook(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        """Agno fills a hook's parameters by their names, where ours go by position."""
        roles = self._roles_in_hook(hook, _OF_A_TOOL_HOOK)

        def call(name: str, proceed: Callable[..., Any], arguments: dict[str, Any], agent: Any = None) -> Any:
            view = AgentView(agent, takes_media=False)
            return hook(**_given(roles, view, name=name, proceed=proceed, arguments=arguments))

        own = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("name", "proceed", "arguments")]
        return _declaring(call, hook, own, roles.values())

    def _roles_in_hook(self, hook: Callable[..., Any], more: dict[str, str]) -> dict[str, str]:
        parameters = open_parameters(hook)
        roles = self._roles(hook) | {name: role for name, role in more.items() if name in parameters}
        for name, each in parameters.items():
            is_needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if is_needed and name not in roles:
                raise TypeError(f"The hook {name_of(hook)} of tool {self._name!r} takes {name!r}, which nothing fills.")
        return roles

    def _roles(self, function: Callable[..., Any]) -> dict[str, str]:
        """The parameters that Agno would fill, each with the name of what it would get."""
        roles = {}
        for name, parameter in open_parameters(function).items():
            hint, role = hint_or_any(function, parameter), name.removeprefix("_agno_")
            agnos = agnos_in(hint)
            is_data = not agnos and str in classes_in(hint) and role not in ("session_state", "dependencies")
            if by_class := [each for kind, each in _BY_CLASS.items() if kind in agnos]:
                roles[name] = by_class[0]
            elif role in self._by_name and not is_data:
                if role not in (*_FROM_THE_AGENT, "team", "fc"):
                    raise TypeError(f"Agno's tool {self._name!r} takes the run's {name}, which can't be supplied here.")
                roles[name] = role
        return roles


def _expected_classes(function: Callable[..., Any], roles: dict[str, str]) -> dict[str, type]:
    """The `Agent` or `RunContext` class that each parameter's annotation names."""
    parameters = open_parameters(function)
    return {
        name: kind
        for name, role in roles.items()
        for kind in classes_in(hint_or_any(function, parameters[name]))
        if role in _FROM_THE_AGENT and _BY_CLASS.get(kind.__name__) == role
    }


def _given(roles: dict[str, str], agent: AgentView, **others: Any) -> dict[str, Any]:
    """`team` is None, as it is for an agent of Agno's that is in no `Team`."""
    return {
        name: _FROM_THE_AGENT[role](agent) if role in _FROM_THE_AGENT else others.get(role)
        for name, role in roles.items()
    }


def _declaring(
    wrapper: Callable[..., Any], function: Callable[..., Any], parameters: list[Parameter], roles: Collection[str]
) -> Callable[..., Any]:
    """The wrapper declares `agent` only if it needs one, since calls that take it can't run side by side."""
    if _FROM_THE_AGENT.keys() & roles:
        parameters = [*parameters, Parameter("agent", Parameter.KEYWORD_ONLY)]
    update_wrapper(wrapper, function, assigned=("__module__", "__doc__"), updated=())
    wrapper.__name__ = name_of(function)
    vars(wrapper)["__signature__"] = inspect.Signature(sorted(parameters, key=lambda each: each.kind))
    return wrapper


def _unvalidated(function: Any) -> Any:
    """Without the validator that Agno puts around a tool once it has used it. Validators mustn't run twice."""
    is_validator = has(function, _VALIDATED, "__wrapped__") and not has(function.__wrapped__, _VALIDATED)
    return function.__wrapped__ if is_validator else function


def _fillable(function: Callable[..., Any], parameter: Parameter) -> Any:
    """The parameter's type, or `Any` if JSON can't fill it. Agno allows that, and one method mustn't bar a toolkit."""
    hint = hint_or_any(function, parameter)
    try:
        if ToolContext not in classes_in(hint):
            TypeAdapter(hint).json_schema()
    except PydanticUserError:
        return Any
    return hint


def _shown(tool: object, name: str) -> object:
    """`fc.function`: a copy, so that a call can't change what all runs share."""
    return SimpleNamespace(name=name, entrypoint=tool) if callable(tool) else copy.copy(tool)
