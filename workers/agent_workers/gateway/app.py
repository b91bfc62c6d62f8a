"""Puts the gateway together."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, Request

from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.auth import Keys, require_local
from agent_workers.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    backend, keys = DirectBackend(settings), Keys(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        backend.close()

    async def guard(request: Request) -> None:
        if not keys.required:
            require_local(request)

    app = FastAPI(
        title="agent-workers", lifespan=lifespan, docs_url=None, redoc_url=None, dependencies=[Depends(guard)]
    )
    app.state.backend, app.state.keys = backend, keys

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    return app
