"""The pages' styles, script and icon."""

from __future__ import annotations

from pathlib import Path

from fastapi import HTTPException, Response
from fastapi.responses import FileResponse

from agent_workers.gateway.roles import needs_no_role
from agent_workers.ui.signin import new_router

router = new_router()

_ASSETS = {path.name: path for path in Path(__file__).with_name("assets").iterdir()}
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@router.get("/assets/{name}")
@needs_no_role
def asset(name: str) -> Response:
    if (path := _ASSETS.get(name)) is None:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(path, headers={"Cache-Control": "max-age=60"}, media_type=_MEDIA_TYPES[path.suffix])
