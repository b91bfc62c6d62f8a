"""Makes our `Function`s and `Toolkit`s of other libraries'. An agent keeps the user's own objects, unchanged."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agent_core.tools.foreign.shapes import AgnoFunction, AgnoToolkit, LangChainTool, LangChainToolkit, fits
from agent_core.tools.function import Function
from agent_core.tools.toolkit import Toolkit


def is_foreign(item: object) -> bool:
    if inspect.isfunction(item) or isinstance(item, Function | Toolkit | dict):
        return False
    return fits(item, AgnoFunction, LangChainTool, AgnoToolkit) or (fits(item, LangChainToolkit) and not callable(item))


def adopt(item: Any) -> Function | Toolkit:
    """Raises if the item has something that can't be honoured."""
    if fits(item, AgnoFunction, LangChainTool):
        return Function.from_callable(item)
    if fits(item, AgnoToolkit):
        from agent_core.tools.foreign import agno

        tools = [Function.from_callable(function, **added) for function, added in agno.tools_in(item)]
        return Toolkit(item.name, tools, item.instructions, item.add_instructions)
    if inspect.iscoroutinefunction(item.get_tools):
        raise TypeError(f"{type(item).__name__}.get_tools is async. Await it, and pass the tools that it returns.")
    return Toolkit(type(item).__name__, item.get_tools())


def as_ours(item: Any) -> Any:
    """The item, or ours in its place if it is another library's.

    Each step asks, and a schema takes a millisecond to make, so the result is kept. It is made again once a setting has
    changed, since a flag that is set after the agent was built must hold too.
    """
    if not is_foreign(item):
        return item
    kept, settings = _kept(id(item)), list(_settings(item))
    before, ours = kept.get("latest", ([], None))
    if len(before) != len(settings) or not all(map(operator.is_, before, settings)):
        kept["latest"] = settings, (ours := adopt(item))
    return ours


@lru_cache(maxsize=1024)
def _kept(identity: int) -> dict[str, tuple[list[Any], Any]]:
    """What `as_ours` made of the object with this id. The settings hold that object, so no other can get its id."""
    return {}


def _settings(item: Any) -> Iterator[object]:
    """The item and its values, with the contents of those that can change in place."""
    yield item
    if fits(item, AgnoToolkit):
        from agent_core.tools.foreign import agno

        values = agno.settings_of(item)
        for function in agno.functions_of(item).values():
            yield from _settings(function)
    else:
        values = [value for name, value in getattr(item, "__dict__", {}).copy().items() if not name.startswith("_")]
    for value in values:
        yield value
        if isinstance(value, list | set | dict):
            yield from list(value.values() if isinstance(value, dict) else value)
