"""Sending a run's file, or its export, to a caller or a browser."""

from __future__ import annotations

from urllib.parse import quote

from fastapi import HTTPException, Response

from agent_core.values.files import FileInfo, safe_name
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import quoted
from agent_workers.inspection.export import as_file


def download(backend: DirectBackend, run_id: str, filename: str) -> Response:
    """The file as an attachment. A tool or a model chose its content, so a browser must never show it as our page."""
    if (found := backend.file(run_id, filename)) is None:
        raise HTTPException(404, f"Run {run_id} has no file {quoted(filename)}.")
    return _attachment(*found)


def download_export(backend: DirectBackend, run_id: str) -> Response:
    content = as_file(backend.export(run_id)).encode()
    return _attachment(
        FileInfo(filename=safe_name(f"run-{run_id}.json".replace("/", "_")), mime_type="application/json"), content
    )


def _attachment(info: FileInfo, content: bytes) -> Response:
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
