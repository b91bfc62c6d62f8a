"""Runs agents as durable work on a Celery fleet."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_core.errors import BudgetExceeded, Conflict, LimitExceeded, RunFailed, RunTimeout, UnknownRun
    from agent_core.tools.context import ToolContext
    from agent_core.values.response import RunStatus
    from agent_workers.celery_app.app import install
    from agent_workers.celery_app.task_tools import celery_tool
    from agent_workers.client.client import AsyncClient, Client
    from agent_workers.client.handle import AsyncRunHandle, RunHandle
    from agent_workers.client.request import RunRequest
    from agent_workers.errors import (
        SessionBusy,
        SetupError,
        TooManyRuns,
        Unauthorized,
        Unavailable,
        UnknownAgent,
        WorkerLost,
    )
    from agent_workers.settings import Settings

__all__ = [
    "AsyncClient",
    "AsyncRunHandle",
    "BudgetExceeded",
    "Client",
    "Conflict",
    "LimitExceeded",
    "RunFailed",
    "RunHandle",
    "RunRequest",
    "RunStatus",
    "RunTimeout",
    "SessionBusy",
    "Settings",
    "SetupError",
    "TooManyRuns",
    "ToolContext",
    "Unauthorized",
    "Unavailable",
    "UnknownAgent",
    "UnknownRun",
    "WorkerLost",
    "celery_tool",
    "install",
]

# Each name is imported when it is first used. So a client loads no Celery, and `agent-workers --help` no client.
_MODULES = {
    "agent_core.errors": "BudgetExceeded Conflict LimitExceeded RunFailed RunTimeout UnknownRun",
    "agent_core.tools.context": "ToolContext",
    "agent_core.values.response": "RunStatus",
    "agent_workers.celery_app.app": "install",
    "agent_workers.celery_app.task_tools": "celery_tool",
    "agent_workers.client.client": "AsyncClient Client",
    "agent_workers.client.handle": "AsyncRunHandle RunHandle",
    "agent_workers.client.request": "RunRequest",
    "agent_workers.errors": "SessionBusy SetupError TooManyRuns Unauthorized Unavailable UnknownAgent WorkerLost",
    "agent_workers.settings": "Settings",
}


def _own_app() -> object:
    from agent_workers.celery_app.app import create_node
    from agent_workers.errors import SetupError
    from agent_workers.settings import Settings

    try:
        return create_node(Settings()).app
    except SetupError as error:
        raise SystemExit(str(error)) from None


if not TYPE_CHECKING:  # a checker that saw `__getattr__` would accept any misspelt import

    @cache
    def __getattr__(name: str) -> object:
        if name == "celery":  # the name that `celery -A agent_workers` asks for
            return _own_app()
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'agent_workers' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
