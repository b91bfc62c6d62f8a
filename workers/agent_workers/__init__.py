"""Runs agents as durable work on a Celery fleet."""

from functools import cache
from typing import TYPE_CHECKING

from agent_core.errors import BudgetExceeded, Conflict, LimitExceeded, RunFailed, RunTimeout, UnknownRun
from agent_core.tools.context import ToolContext
from agent_core.values.response import RunStatus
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

if TYPE_CHECKING:
    from agent_workers.celery_app.app import install
    from agent_workers.celery_app.task_tools import celery_tool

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


if not TYPE_CHECKING:  # a checker that saw this function would accept any misspelt import

    @cache
    def __getattr__(name: str) -> object:
        """Loads Celery late, since clients don't need it. `celery -A agent_workers` asks for the name `celery`."""
        if name == "celery_tool":
            from agent_workers.celery_app.task_tools import celery_tool

            return celery_tool
        if name not in ("install", "celery"):
            raise AttributeError(f"module 'agent_workers' has no attribute {name!r}")
        from agent_workers.celery_app.app import create_node, install

        try:
            return install if name == "install" else create_node(Settings()).app
        except SetupError as error:
            raise SystemExit(str(error)) from None
