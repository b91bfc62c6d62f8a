"""The routes that retry or cancel many runs. Their docstrings are in the OpenAPI document."""

from __future__ import annotations

from datetime import UTC
from typing import Any

from fastapi import Response
from pydantic import ConfigDict, Field, StrictFloat, create_model

from agent_core.values.shape import Shape
from agent_workers.client.direct import DirectBackend
from agent_workers.client.wire import Progress
from agent_workers.filters import FILTERS, TIME_FILTERS, read_some_filters
from agent_workers.gateway.auth import CallerBackend
from agent_workers.gateway.roles import needs
from agent_workers.gateway.routing import api_router, reply
from agent_workers.ledger.bulk import Action

router = api_router("runs")

_NOT_TEXT = {"waiting": bool | None, **dict.fromkeys(TIME_FILTERS, str | StrictFloat | None)}
_FIELDS: dict[str, Any] = {
    name: (_NOT_TEXT.get(name, str | None), Field(None, description=flag.help)) for name, flag in FILTERS.items()
}


class Selection(create_model("Filters", __base__=Shape, **_FIELDS)):  # type: ignore[misc]
    """The filters of `GET /v1/runs`, of which at least one must be given."""

    model_config = ConfigDict(extra="forbid", defer_build=False)

    after: str | None = Field(None, description="The `next` of the previous response.")


@router.post("/runs/retry", response_model=Progress)
@needs("admin")
def retry_all(backend: CallerBackend, body: Selection) -> Response:
    """Retries the failed runs that match, oldest first. After 10 s it stops, and says where to go on."""
    return _one_part(backend, "retry", body)


@router.post("/runs/cancel", response_model=Progress)
@needs("admin")
def cancel_all(backend: CallerBackend, body: Selection) -> Response:
    """Cancels the unfinished runs that match. After 10 s it stops, and says where to go on."""
    return _one_part(backend, "cancel", body)


def _one_part(backend: DirectBackend, action: Action, body: Selection) -> Response:
    filters = read_some_filters(body.model_dump(exclude={"after"}), UTC)
    return reply(backend.act_on_part(action, filters, body.after).model_dump())
