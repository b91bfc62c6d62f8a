"""The bar at the top of every page."""

from __future__ import annotations

from typing import Any

from fastapi import Request

from agent_workers.client.direct import DirectBackend
from agent_workers.ledger import fleet, listings

_MOST_COUNTED = 100


def top_bar(request: Request, backend: DirectBackend) -> dict[str, Any]:
    """The values that `base.html` shows there."""
    paused = listings.count_paused(backend.ledger, backend.tenant, _MOST_COUNTED)
    return {
        "visitor": request.state.caller,
        "workers": fleet.alive(backend.ledger),
        "paused": f"{paused - 1}+" if paused == _MOST_COUNTED else paused,
    }
