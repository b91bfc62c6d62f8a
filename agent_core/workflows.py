"""`@workflow`: an agent that is a function, with no model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypedDict, Unpack, overload

from agent_core.agent import Agent
from agent_core.storage.base import Storage
from agent_core.support.keywords import check_keywords
from agent_core.tools.function import Function

_OF_THE_FUNCTION = ("retries", "delay_between_retries", "exponential_backoff")


class WorkflowOptions(TypedDict, total=False):
    """The three options for retries are those of a tool. The others are those of an `Agent`."""

    retries: int
    delay_between_retries: float
    exponential_backoff: bool
    name: str
    role: str
    respond_directly: bool
    queue: str
    storage: Storage
    session_state: dict[str, Any]
    context: dict[str, Any]
    tool_hooks: list[Callable[..., Any]]
    run_timeout: float
    token_budget: int
    cost_budget: float
    limits: dict[str, int]
    monitoring: bool


@overload
def workflow(function: Callable[..., Any], /, **options: Unpack[WorkflowOptions]) -> Agent: ...
@overload
def workflow(**options: Unpack[WorkflowOptions]) -> Callable[[Callable[..., Any]], Agent]: ...
def workflow(function: Callable[..., Any] | None = None, /, **options: Unpack[WorkflowOptions]) -> Any:
    """Makes an agent of a function. Its first parameter gets the message, and what it returns is the `content`."""
    check_keywords("workflow", options, WorkflowOptions)
    given: dict[str, Any] = dict(options)
    retrying = {name: given.pop(name) for name in _OF_THE_FUNCTION if name in given}

    def decorate(function: Callable[..., Any]) -> Agent:
        made = Function.from_callable(function, **retrying)
        if next(iter(made.signature.types), None) in ("self", "cls"):
            raise TypeError(f"Workflow {made.name!r} is an unbound method. Use workflow(instance.{made.name}).")
        if needed := [name for name in list(made.signature.types)[1:] if name not in made.signature.defaults]:
            raise TypeError(f"Workflow {made.name!r} gets one message, so its parameter {needed[0]!r} needs a default.")
        defaults: dict[str, Any] = {"name": made.name, "role": made.description}
        agent = Agent(tools=[made], **defaults | given)
        agent._workflow = made
        return agent

    return decorate if function is None else decorate(function)
