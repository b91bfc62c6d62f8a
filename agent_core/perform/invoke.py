"""Calls a tool through its hooks, its validator and its cache."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.support.concurrency import guarded
from agent_core.support.forks import ForkGuard
from agent_core.tools.cache import cached
from agent_core.tools.context import Injected, ToolContext
from agent_core.tools.function import Function
from agent_core.tools.results import ToolResult, joined
from agent_core.tools.signature import declared
from agent_core.values.limits import Limits

Hook = Callable[..., Any]


@dataclass
class FunctionCall:
    """The `fc` that `pre_hook` and `post_hook` receive. They may change `arguments` and `result`."""

    function: Function
    arguments: dict[str, Any]
    result: Any = None


@dataclass
class Invocation:
    function: Function
    shared_hooks: list[Hook]
    agent: Definition | None
    """This run's copy of the agent, if the tool or a hook has an `agent` parameter."""
    context: ToolContext
    others: list[Injected]
    wait: Callable[[Any], Any]
    """Blocks for an awaitable's result. Returns any other value unchanged."""
    in_thread: Callable[[Callable[[], Any]], Future[Any]]
    limits: Limits
    read_result: Callable[[Any, Limits], ToolResult] = ToolResult.of

    def __call__(self, arguments: dict[str, Any]) -> ToolResult:
        call = FunctionCall(self.function, arguments)
        self._call_hook(self.function.pre_hook, call)
        call.result = self._through_hooks([*self.shared_hooks, *(self.function.tool_hooks or ())], call.arguments)
        self.context._entry.go_on_unwinding()
        self._call_hook(self.function.post_hook, call)
        return self.read_result(call.result, self.limits)

    async def call_async(self, arguments: dict[str, Any]) -> ToolResult:
        """Calls an async tool on the running loop, with no thread. The tool must have no hooks and no cache."""

        async def call() -> ToolResult:
            result = await self._call_entrypoint(arguments)
            whole = await _join(result) if inspect.isasyncgen(result) else _join_if_generator(result)
            return self.read_result(whole, self.limits)

        return await guarded(call())

    def _call_hook(self, hook: Hook | None, call: FunctionCall) -> None:
        if hook is not None:
            self._run(partial(hook, **declared(hook, agent=self.agent, fc=call)))

    def _through_hooks(self, hooks: list[Hook], arguments: dict[str, Any]) -> Any:
        if not hooks:
            return self._cached(arguments)
        hook, *inner = hooks

        def proceed(**changed: Any) -> Any:
            return self._through_hooks(inner, changed)

        def proceed_async(**changed: Any) -> Awaitable[Any]:
            return asyncio.wrap_future(self.in_thread(partial(self._through_hooks, inner, changed)))

        onward = proceed_async if inspect.iscoroutinefunction(hook) else proceed
        return self._run(partial(hook, self.function.name, onward, arguments, **declared(hook, agent=self.agent)))

    def _cached(self, arguments: dict[str, Any]) -> Any:
        if not self.function.cache_results:
            return self._call(arguments)
        signature = self.function.signature
        user = self.context.user_id if signature.takes_agent or signature.injected else None
        key = [self.context.tenant, user, arguments]
        return cached(self.function, key, partial(self._call, arguments), self.limits)

    def _call(self, arguments: dict[str, Any]) -> Any:
        result = self._run(partial(self._call_entrypoint, arguments))
        with ForkGuard():  # a generator's body runs here, as it is consumed
            whole = self.wait(_join(result)) if inspect.isasyncgen(result) else _join_if_generator(result)
        self.context._entry.go_on_unwinding()  # the tool may have caught that, and its result mustn't be cached
        return whole

    def _run(self, user_code: Callable[[], Any]) -> Any:
        with ForkGuard():
            result = user_code()
        return self.wait(result)

    def _call_entrypoint(self, arguments: dict[str, Any]) -> Any:
        signature = self.function.signature
        values = signature.validate(arguments)
        injectable = {type(item): item for item in (self.context, *self.others)}
        values |= {name: injectable[kind] for name, kind in signature.injected.items()}
        if signature.takes_agent:
            values["agent"] = self.agent
        result = signature.call(values)
        return self.context._steps.finishing(result) if signature.injected and inspect.isawaitable(result) else result


def _join_if_generator(result: Any) -> Any:
    return joined(list(result)) if inspect.isgenerator(result) else result


async def _join(items: AsyncIterator[Any]) -> Any:
    return joined([item async for item in items])
