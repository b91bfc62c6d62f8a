"""Performs any effect except Delegate, which each driver handles itself."""

from __future__ import annotations

import asyncio
from functools import partial

from agent_core.errors import RunFailed
from agent_core.perform.call_model import ModelCall
from agent_core.perform.call_tool import await_tool, call_tool
from agent_core.perform.compact import CutCall
from agent_core.perform.persist import persist
from agent_core.perform.prepare import prepare
from agent_core.perform.scope import Scope
from agent_core.perform.threads import needs_thread
from agent_core.run.corrections import reads_mail
from agent_core.support.concurrency import guarded, in_thread
from agent_core.support.forks import ForkGuard
from agent_core.support.interrupts import must_propagate
from agent_core.values.effects import CallModel, CallTool, Effect, Persist, Prepare
from agent_core.values.failure import Failure, describe
from agent_core.values.outcomes import Failed, Outcome, Superseded


def perform(effect: Effect, scope: Scope) -> Outcome:
    """Blocks until the effect is done. Whatever goes wrong comes back as an outcome."""
    try:
        with ForkGuard():
            return _perform(effect, scope)
    except BaseException as error:
        if must_propagate(error):
            raise
        return failed(effect, error)


async def aperform(effect: Effect, scope: Scope) -> Outcome:
    try:
        return await guarded(_aperform(effect, scope))
    except Exception as error:
        return failed(effect, error)
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return failed(effect, error)  # the task wasn't cancelled: a model raised this itself


def _perform(effect: Effect, scope: Scope) -> Outcome:
    match effect:
        case Prepare():
            return prepare(effect, scope)
        case CallModel() if scope.has_mail and reads_mail(effect):
            return Superseded(effect=effect.id)
        case CallModel():
            outcome: Outcome = scope.wait(model_call(effect, scope).make())
            return outcome
        case CallTool():
            return call_tool(effect, scope)
        case Persist():
            return persist(effect, scope)
    raise TypeError(f"A driver performs {type(effect).__name__} itself.")


async def _aperform(effect: Effect, scope: Scope) -> Outcome:
    if needs_thread(effect, scope):
        return await asyncio.wrap_future(in_thread(partial(perform, effect, scope)))
    match effect:
        case CallModel():
            return await model_call(effect, scope).make()
        case CallTool():
            return await await_tool(effect, scope)
    return perform(effect, scope)


def model_call(effect: CallModel, scope: Scope) -> ModelCall:
    return (CutCall if effect.compacts else ModelCall)(effect, scope)


def failed(effect: Effect, error: BaseException) -> Failed:
    """The `Failed` outcome for an error.

    A local run raises the original exception to its caller, so one that `except Exception` would miss is wrapped in
    `RunFailed`, except for `SystemExit`.
    """
    if not isinstance(error, Exception | SystemExit):
        cause, error = error, RunFailed(describe(error))
        error.__cause__ = cause
    return Failed(effect=effect.id, failure=Failure.of(error))
