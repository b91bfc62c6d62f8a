"""A named group of tools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from agent_core.tools.foreign.shapes import ForeignTool
from agent_core.tools.function import Function


class ToolkitOptions(TypedDict, total=False):
    """The keywords that a subclass passes on to `Toolkit`, for type checkers. A test keeps the two lists the same."""

    tools: Sequence[Callable[..., Any] | ForeignTool] | None
    instructions: str | None
    add_instructions: bool
    include_tools: Sequence[str] | None
    exclude_tools: Sequence[str] | None
    requires_confirmation_tools: Sequence[str] | None
    external_execution_required_tools: Sequence[str] | None
    stop_after_tool_call_tools: Sequence[str] | None
    show_result_tools: Sequence[str] | None
    cache_results: bool
    cache_ttl: float
    cache_dir: str | Path | None


class Toolkit:
    def __init__(
        self,
        name: str = "toolkit",
        tools: Sequence[Callable[..., Any] | ForeignTool] | None = None,
        instructions: str | None = None,
        add_instructions: bool = False,
        include_tools: Sequence[str] | None = None,
        exclude_tools: Sequence[str] | None = None,
        requires_confirmation_tools: Sequence[str] | None = None,
        external_execution_required_tools: Sequence[str] | None = None,
        stop_after_tool_call_tools: Sequence[str] | None = None,
        show_result_tools: Sequence[str] | None = None,
        cache_results: bool = False,
        cache_ttl: float = 3600,
        cache_dir: str | Path | None = None,
    ) -> None:
        self.name = name
        self.instructions = instructions
        self.add_instructions = add_instructions
        self.include_tools = include_tools
        self.exclude_tools = exclude_tools or ()
        self._functions: dict[str, Function] = {}
        self._offered: list[str] = []
        self._cache = {"cache_results": True, "cache_ttl": cache_ttl, "cache_dir": cache_dir} if cache_results else {}
        self._flagged = {
            "requires_confirmation": requires_confirmation_tools or (),
            "external_execution": external_execution_required_tools or (),
            "stop_after_tool_call": stop_after_tool_call_tools or (),
            "show_result": show_result_tools or (),
        }
        for function in tools or ():
            self.register(function)

    @property
    def functions(self) -> dict[str, Function]:
        """The tools by name, in the order in which they were registered."""
        return self._functions

    @property
    def _is_listed(self) -> bool:
        """False while reading `functions` may wait for a server."""
        return True

    @property
    def _function_of_run(self) -> Callable[..., Any] | None:
        """The user's function whose result `_for_run` needs, if the tools depend on the run."""
        return None

    def _for_run(self, tenant: str, result: Any) -> Toolkit:
        """The toolkit for one step of this tenant's run."""
        return self

    @property
    def _cache_inputs(self) -> dict[str, Any]:
        """What its tools' results may depend on, for their cache: its name, and the attributes that a subclass adds."""
        return {name: value for name, value in vars(self).items() if name not in _OF_EVERY_TOOLKIT}

    def register(self, function: Callable[..., Any] | ForeignTool, name: str | None = None) -> None:
        made = Function.from_callable(function, name)
        self._offered.append(made.name)
        if made.name in self.exclude_tools or (self.include_tools is not None and made.name not in self.include_tools):
            return
        options: dict[str, Any] = {option: True for option, names in self._flagged.items() if made.name in names}
        options |= self._cache
        self._functions[made.name] = Function.from_callable(made, None, **options) if options else made

    def check(self) -> None:
        """Refuses a name that matches no tool: a misspelt one would let a call through without its approval."""
        lists = [self.include_tools or (), self.exclude_tools, *self._flagged.values()]
        if unknown := [name for names in lists for name in names if name not in self._offered]:
            raise ValueError(f"Toolkit {self.name!r} has no tool {unknown[0]!r} (it has: {', '.join(self._offered)}).")


_OF_EVERY_TOOLKIT = vars(Toolkit()).keys() - {"name"}
