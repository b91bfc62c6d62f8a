"""The shapes by which other libraries' tools are known, to type checkers and at run time."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol, get_args

from agent_core.tools.callables import hint_of, layers, open_parameters

_OF_A_RUN = {"Agent", "Team", "RunContext", "FunctionCall"}


class AgnoFunction(Protocol):
    name: str
    skip_entrypoint_processing: bool


class AgnoToolkit(Protocol):
    functions: dict[str, Any]
    requires_confirmation_tools: Any


class LangChainTool(Protocol):
    name: str
    return_direct: bool
    handle_tool_error: Any


class LangChainToolkit(Protocol):
    def get_tools(self) -> Sequence[Any]: ...


ForeignTool = AgnoFunction | LangChainTool
ForeignToolkit = AgnoToolkit | LangChainToolkit


def fits(item: object, *shapes: type) -> bool:
    """Whether it is an instance with all the members of one of these protocols."""
    return not isinstance(item, type) and any(has(item, *_members(shape)) for shape in shapes)


def has(item: object, *names: str) -> bool:
    """Runs none of the object's code, since a property may connect to a server and a proxy may claim any name."""
    return all(name in getattr(item, "__dict__", ()) or hasattr(type(item), name) for name in names)


def is_foreign_class(item: object) -> bool:
    marks = ("_check_tools_filters", "get_tools", "tool_call_schema")
    return isinstance(item, type) and any(hasattr(item, mark) for mark in marks)


def is_written_for_agno(item: object) -> bool:
    """True for a method of Agno's toolkit, and for a function with `@approval` or a parameter for Agno's run.

    A parameter `agent` doesn't count, since our own tools may give it Agno's class.
    """
    if not callable(item):
        return False
    with suppress(ValueError):  # some built-ins have no signature
        hints = [hint_or_any(item, each) for each in open_parameters(item).values() if each.name != "agent"]
        return bool(toolkits_method(item) or approval_of(item) or any(agnos_in(hint) & _OF_A_RUN for hint in hints))
    return False


def toolkits_method(function: Callable[..., Any]) -> Any:
    """The method of an Agno toolkit that the function is or wraps, or None."""
    return next(
        (each for each in layers(function) if inspect.ismethod(each) and fits(each.__self__, AgnoToolkit)), None
    )


def approval_of(function: Callable[..., Any]) -> str | None:
    """The mark that `@approval`, from Agno 2 on, leaves on a plain function."""
    return next((each._agno_approval_type for each in layers(function) if has(each, "_agno_approval_type")), None)


def hint_or_any(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    try:
        return hint_of(function, parameter)
    except Exception:  # an annotation in quotes may hold anything
        return Any


def classes_in(hint: Any) -> Iterator[type]:
    """The classes that an annotation names at any depth, with their bases. An instance counts as its class."""
    kind = getattr(hint, "__origin__", hint)
    yield from (kind if isinstance(kind, type) else type(kind)).__mro__
    for part in get_args(hint):
        yield from classes_in(part)


def agnos_in(hint: Any) -> set[str]:
    """The names of Agno's classes in an annotation."""
    return {kind.__name__ for kind in classes_in(hint) if kind.__module__.startswith("agno.")}


@cache
def _members(shape: type) -> list[str]:
    return [name for name in (*inspect.get_annotations(shape), *vars(shape)) if not name.startswith("_")]
