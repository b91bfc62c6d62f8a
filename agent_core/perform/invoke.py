"""Calls a tool through its hooks, its validator and its cache."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.perform.agent_copy import private_copy
from agent_core.support.concurrency import guarded
from agent_core.support.forks import ForkGuard
from agent_core.tools.cache import cached
from agent_core.tools.callables import declared, is_kind, open_parameters
from agent_core.tools.context import Injected, ToolContext
from agent_core.tools.fingerprint import mentions
from agent_core.tools.function import Function
from agent_core.tools.results import Pieces, ToolResult
from agent_core.values.limits import Limits

Hook = Callable[..., Any]

_SEEN_THROUGH_AGENT = ("name", "agent_data", "user_data", "extra_data", "knowledge_filters")
_IDS = ("current_session_id", "leader_session_id", "leader_run_id")


@dataclass
class FunctionCall:
    """The `fc` that `pre_hook` and `post_hook` receive. They may change `arguments` and `result`."""

    function: Function
    """A copy for this call."""
    arguments: dict[str, Any]
    result: Any = None
    call_id: str | None = None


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
    on_text: Callable[[str], None] | None = None
    """Gets each piece of text that a generator yields."""
    call: FunctionCall | None = None

    def __call__(self, arguments: dict[str, Any]) -> ToolResult:
        function = self.function
        shown = private_copy(function) if function.pre_hook or function.post_hook else function
        call = self.call = FunctionCall(shown, arguments, call_id=self.context._entry.call_id)
        self._call_hook(function.pre_hook, call)
        call.result = self._through_hooks([*self.shared_hooks, *(function.tool_hooks or ())], call.arguments)
        self.context._entry.go_on_unwinding()
        self._call_hook(function.post_hook, call)
        with ForkGuard():  # an iterator's code runs here, as it is consumed
            return self.read_result(call.result, self.limits)

    async def call_async(self, arguments: dict[str, Any]) -> ToolResult:
        """Calls an async tool on the running loop, with no thread. The tool must have no hooks and no cache."""

        async def call() -> ToolResult:
            result = self._call_entrypoint(arguments)
            while inspect.isawaitable(result):
                result = await result
            whole = await self._ajoin(result) if isinstance(result, AsyncIterator) else self._join(result)
            return self.read_result(whole, self.limits)

        return await guarded(call())

    def _call_hook(self, hook: Hook | None, call: FunctionCall) -> None:
        if hook is not None:
            self._run(partial(hook, **declared(hook, agent=self.agent, fc=call)))

    def _through_hooks(self, hooks: list[Hook], arguments: dict[str, Any]) -> Any:
        if not hooks:
            return self._cached(arguments)
        hook, *inner = hooks
        has_returned = False

        async def proceed_async(**changed: Any) -> Any:
            return await asyncio.wrap_future(self.in_thread(partial(self._through_hooks, inner, changed)))

        def proceed(**changed: Any) -> Any:
            # A sync hook may return an async hook's coroutine. That runs on the event loop, which must not block.
            return proceed_async(**changed) if has_returned else self._through_hooks(inner, changed)

        def call() -> Any:
            nonlocal has_returned
            onward = proceed_async if is_kind(inspect.iscoroutinefunction, hook) else proceed
            result = _call_around(hook, [self.function.name, onward, arguments], self.agent)
            has_returned = inspect.isawaitable(result)
            return result

        return self._run(call)

    def _cached(self, arguments: dict[str, Any]) -> Any:
        if not (self.function.cache_results and self.context._entry.host.caches_results):
            return self._call(arguments)
        inputs = partial(self._inputs, json.dumps(arguments, sort_keys=True, default=repr))
        return cached(self.function, inputs, partial(self._call, arguments), self.limits)

    def _inputs(self, arguments: str) -> list[object]:
        """All that the run gives the tool. Its ids count only if the tool's code names them."""
        signature, context, agent = self.function.signature, self.context, self.agent
        tool = self.function.entrypoint or self.function
        inputs: list[object] = [context.tenant, arguments]
        if signature.takes_agent or signature.injected:
            inputs += [context.user_id, context.context]
            inputs += [getattr(context, name) for name in ("session_id", "run_id") if mentions(tool, name)]
        if signature.takes_agent and agent:
            inputs += [getattr(agent, name) for name in _SEEN_THROUGH_AGENT]
            data = (agent.session_state or {}, agent.team_data or {})
            inputs += [{key: value for key, value in each.items() if key not in _IDS} for each in data]
        return inputs

    def _call(self, arguments: dict[str, Any]) -> Any:
        result = self._run(partial(self._call_entrypoint, arguments))
        with ForkGuard():  # a generator's body runs here, as it is consumed
            whole = self.wait(self._ajoin(result)) if isinstance(result, AsyncIterator) else self._join(result)
        self.context._entry.go_on_unwinding()  # the tool may have caught that, and its result mustn't be cached
        return whole

    def _run(self, user_code: Callable[[], Any]) -> Any:
        with ForkGuard():
            result = user_code()
        while inspect.isawaitable(result):  # an async function may return a coroutine that it forgot to await
            result = self.wait(result)
        return result

    def _call_entrypoint(self, arguments: dict[str, Any]) -> Any:
        signature = self.function.signature
        values = signature.validate(arguments)
        injectable = {type(item): item for item in (self.context, *self.others)}
        values |= {name: injectable[kind] for name, kind in signature.injected.items()}
        if signature.takes_agent:
            values["agent"] = self.agent
        result = signature.call(values)
        return self.context._steps.finishing(result) if signature.injected and inspect.isawaitable(result) else result

    def _join(self, result: Any) -> Any:
        if not inspect.isgenerator(result):
            return result
        pieces = Pieces(self.limits, self.on_text)
        for item in result:
            pieces.add(item)
        return pieces.joined

    async def _ajoin(self, items: AsyncIterator[Any]) -> Any:
        pieces = Pieces(self.limits, self.on_text)
        async for item in items:
            pieces.add(item)
        return pieces.joined


def _call_around(hook: Hook, three: list[Any], agent: Definition | None) -> Any:
    """Calls `hook(name, proceed, arguments)`. The hook may declare `agent` before, among or after those."""
    by_name = declared(hook, agent=agent)
    leading = list(open_parameters(hook).values())[:3] if by_name else []
    for position, parameter in enumerate(leading):
        if parameter.name == "agent" and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            return hook(*three[:position], agent, *three[position:])
    return hook(*three, **by_name)
