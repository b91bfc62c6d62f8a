"""Puts the HTTP API together. `ui/app.py` adds the pages to it."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from agent_workers.client.direct import DirectBackend
from agent_workers.gateway import ai_sdk, bulk, chat, probes, runs, sessions, tokens, usage
from agent_workers.gateway.auth import Keys
from agent_workers.gateway.cors import with_cors
from agent_workers.gateway.mcp import route as mcp
from agent_workers.gateway.middleware import GatewayMiddleware
from agent_workers.gateway.problems import handle_errors, with_problem_type
from agent_workers.gateway.refusals import Refusals
from agent_workers.gateway.roles import refuse_unless_admitted
from agent_workers.gateway.signers import Signers
from agent_workers.gateway.sse import with_streams
from agent_workers.gateway.stored_keys import StoredKeys
from agent_workers.ledger.database import Ledger
from agent_workers.settings import Settings


class _Gateway(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return with_problem_type(super().openapi())

    def build_middleware_stack(self) -> ASGIApp:
        """CORS goes around the whole stack, or a page couldn't read a 500."""
        return with_cors(with_streams(super().build_middleware_stack()), self.state.backend.settings.cors_origins)


def create_gateway(settings: Settings) -> FastAPI:
    keys, backend = Keys(settings), DirectBackend(settings)
    # The keys get a connection of their own. Behind a burst of requests, a late read would end every open stream.
    keys_ledger = Ledger(settings.database)
    stored_keys = StoredKeys(keys_ledger, had_keys=bool(settings.api_keys))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        backend.close()
        keys_ledger.close()

    app = _Gateway(
        title="agent-workers",
        summary="Starts, follows and steers the runs of agents on a Celery fleet.",
        version="1",
        lifespan=lifespan,
        dependencies=[Depends(refuse_unless_admitted)],
        docs_url=None,  # Swagger UI and ReDoc would load their scripts from other hosts
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"logs": False, "operation_spans": False},
    )
    app.state.backend, app.state.keys, app.state.stored_keys = backend, keys, stored_keys
    app.state.refusals = Refusals(stored_keys)
    app.state.signers = Signers(keys.callers(), stored_keys)
    app.add_middleware(GatewayMiddleware, limits=settings, keys=stored_keys)
    handle_errors(app)
    for module in (runs, bulk, sessions, usage, tokens, chat, ai_sdk, mcp, probes):
        app.include_router(module.router)
    return app
