"""Calls the functions that decide a run's tools. What they return serves one step, and is never stored."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from agent_core.definition.checks import check_tool
from agent_core.definition.fields import Definition, Tool
from agent_core.definition.tools import depends_on_run, parts_of
from agent_core.perform.scope import Scope
from agent_core.tools.adoption import adopt, is_foreign
from agent_core.tools.callables import name_of
from agent_core.tools.function import Function
from agent_core.tools.run_functions import RunContext, call_with_run, choosing
from agent_core.tools.toolkit import Toolkit


def tools_of(scope: Scope, opening: Definition | None = None) -> Sequence[Tool]:
    """The user's tools for this step. Prepare gives its view as `opening`, since the run has no session state yet."""
    agent = opening or scope.agent
    function, tools = parts_of(agent.tools)
    if not depends_on_run(agent):
        return tools
    view = scope.view(opening.session_state, opening.extra_data) if opening else scope.view()
    run = _run_context(scope, view)

    def ask(of_run: Callable[..., Any]) -> Any:
        return scope.call(lambda: call_with_run(of_run, run, view))

    if function is not None:
        with choosing(run.tenant):
            tools = [*_checked(ask(function), function), *tools]
    return [_for_run(item, scope.state.spec.tenant, ask) for item in tools]


def _run_context(scope: Scope, view: Definition) -> RunContext:
    spec = scope.state.spec
    return RunContext(
        tenant=spec.tenant,
        user_id=spec.user_id,
        session_id=spec.session_id,
        run_id=spec.run_id,
        root_run_id=spec.root_run_id,
        metadata=scope.host.metadata(),
        session_state=view.session_state or {},
        context=view.context or {},
    )


def _checked(chosen: object, function: Callable[..., Any]) -> list[Tool]:
    if not isinstance(chosen, list | tuple | None):
        name, kind = name_of(function), type(chosen).__name__
        raise TypeError(f"The tools function {name} must return a list, not {kind}. If it is a tool, put it in a list.")
    tools = [_for_this_step(item) for item in chosen or ()]
    for item in tools:
        check_tool(item)
    return tools


def _for_this_step(item: Any) -> Tool:
    if is_foreign(item):  # `as_ours` would keep it, and whatever secret it holds, after the step
        return adopt(item)
    return Function.from_callable(item) if _may_hold_a_secret(item) else item


def _may_hold_a_secret(item: object) -> bool:
    """True for a closure, a `partial` or a callable object, which must stay out of the cache of `as_function`.

    That cache would keep it after the step, and give it to another tenant whose own compares equal.
    """
    is_global = inspect.isfunction(item) and not item.__closure__ and "<" not in item.__qualname__
    return callable(item) and not (is_global or isinstance(item, Function | Toolkit | type))


def _for_run(item: Tool, tenant: str, ask: Callable[[Callable[..., Any]], Any]) -> Tool:
    if isinstance(item, Toolkit) and item._function_of_run is not None:
        return item._for_run(tenant, ask(item._function_of_run))
    return item
