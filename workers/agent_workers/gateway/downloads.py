"""Sending a run's file to a caller or a browser."""

from __future__ import annotations

from urllib.parse import quote

from fastapi import HTTPException, Response

from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import quoted


def download(backend: DirectBackend, run_id: str, filename: str) -> Response:
    """The file as an attachment. A tool or a model chose its content, so a browser must never show it as our page."""
    if (found := backend.file(run_id, filename)) is None:
        raise HTTPException(404, f"Run {run_id} has no file {quoted(filename)}.")
    info, content = found
    escaped = quote(info.filename, safe="")
    named = f'filename="{escaped}"' if escaped == info.filename else f"filename*=utf-8''{escaped}"
    headers = {
        "Content-Type": info.mime_type,  # as `media_type`, it would get a charset that we don't know to be true
        "Content-Disposition": f"attachment; {named}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "Cache-Control": "no-store",
    }
    return Response(content, headers=headers)
