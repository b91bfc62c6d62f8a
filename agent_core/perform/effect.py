"""Performs any effect but Delegate, which is a driver's own business."""

from __future__ import annotations

import asyncio
from functools import partial

from agent_core.concurrency import in_thread
from agent_core.perform.call_model import ModelCall
from agent_core.perform.call_tool import await_tool, call_tool
from agent_core.perform.persist import persist
from agent_core.perform.prepare import prepare
from agent_core.perform.scope import Scope
from agent_core.perform.threads import needs_thread
from agent_core.run.effects import CallModel, CallTool, Effect, Persist, Prepare
from agent_core.run.failure import Failure
from agent_core.run.outcomes import Failed, Outcome


def perform(effect: Effect, scope: Scope) -> Outcome:
    """Blocks until the effect is done. Whatever goes wrong comes back as an outcome."""
    try:
        match effect:
            case Prepare():
                return prepare(effect, scope)
            case CallModel():
                outcome: Outcome = scope.wait(ModelCall(effect, scope).make())
                return outcome
            case CallTool():
                return call_tool(effect, scope)
            case Persist():
                return persist(effect, scope)
        raise TypeError(f"A driver performs {type(effect).__name__} itself.")
    except (Exception, SystemExit) as error:
        return Failed(effect=effect.id, failure=Failure.of(error))


async def aperform(effect: Effect, scope: Scope) -> Outcome:
    try:
        if needs_thread(effect, scope):
            return await asyncio.wrap_future(in_thread(partial(perform, effect, scope)))
        match effect:
            case CallModel():
                return await ModelCall(effect, scope).make()
            case CallTool():
                return await await_tool(effect, scope)
        return perform(effect, scope)
    except Exception as error:
        return Failed(effect=effect.id, failure=Failure.of(error))
