"""The routes for orchestrators and Prometheus."""

from __future__ import annotations

import redis
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse

from agent_core.values.shape import Shape
from agent_workers.client.direct import DirectBackend
from agent_workers.client.wire import Problem
from agent_workers.gateway.auth import require_metrics_key
from agent_workers.gateway.problems import documented
from agent_workers.inspection.metrics import exposition
from agent_workers.ledger import reads

router = APIRouter(tags=["operations"], responses=documented(Problem))


class Health(Shape):
    status: str = "ok"


class Readiness(Health):
    redis: bool


@router.get("/healthz")
async def check_health() -> Health:
    """Answers as long as the process does."""
    return Health()


@router.get("/readyz")
def check_readiness(request: Request) -> Readiness:
    """503 without the database. Without Redis, runs are still accepted and read, so that is only reported."""
    backend: DirectBackend = request.app.state.backend
    reads.ping(backend.ledger)
    try:
        backend.broker.redis.ping()
    except redis.RedisError:
        return Readiness(status="degraded", redis=False)
    return Readiness(redis=True)


@router.get("/metrics", dependencies=[Depends(require_metrics_key)], responses={200: {"content": {"text/plain": {}}}})
def get_metrics(request: Request) -> Response:
    """Of the whole fleet, in Prometheus's text format."""
    backend: DirectBackend = request.app.state.backend
    return PlainTextResponse(exposition(backend.ledger, backend.broker), media_type="text/plain; version=0.0.4")
