"""Puts the gateway together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response

from agent_workers import ui
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway import chat, probes, runs, sessions
from agent_workers.gateway.auth import Keys
from agent_workers.gateway.intake import Intake
from agent_workers.gateway.problems import handle_errors, with_problem_type
from agent_workers.settings import Settings
from agent_workers.ui.rendering import link, see


class _Gateway(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return with_problem_type(super().openapi())


def create_app(settings: Settings) -> FastAPI:
    keys, backend = Keys(settings), DirectBackend(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        backend.close()

    app = _Gateway(
        title="agent-workers",
        summary="Starts, follows and steers the runs of agents on a Celery fleet.",
        version="1",
        lifespan=lifespan,
        docs_url=None,  # these two pages load their scripts from other hosts
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"logs": False, "operation_spans": False},
    )
    app.state.backend, app.state.keys = backend, keys
    app.add_middleware(Intake, limits=settings, local_only=not keys.required)
    handle_errors(app)
    for module in (runs, sessions, chat, probes, ui):
        app.include_router(module.router)
    app.add_api_route("/", _to_the_pages, include_in_schema=False)
    return app


async def _to_the_pages(request: Request) -> Response:
    return see(link(request))
