"""Refuses requests by where they come from: another machine, or a page of another origin."""

from __future__ import annotations

import re

from fastapi import HTTPException, Request

from agent_workers.addresses import is_loopback
from agent_workers.gateway.cors import is_for_api
from agent_workers.settings import PREFIX

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:]+)\]|(?P<name>[\w.-]+))(?::\d+)?")


def require_local(request: Request) -> None:
    """Refuses callers on other machines. Checking Host stops DNS rebinding: a site whose name points at 127.0.0.1."""
    host = _HOST.fullmatch(request.headers.get("host", ""))
    peer_is_local = request.client is None or is_loopback(request.client.host)
    if not (peer_is_local and host and is_loopback(host["ipv6"] or host["name"])):
        raise HTTPException(403, "Until it has an API key, the gateway serves only localhost.")
    if not (
        is_for_api(request.scope) and request.headers.get("origin") in request.app.state.backend.settings.cors_origins
    ):
        require_same_origin(request)


def require_same_origin(request: Request) -> None:
    """Refuses a request that a page of another origin made a browser send, unless the user followed a link."""
    headers = request.headers
    follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    other_site = headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not follows_link
    other_origin = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host", "").lower()
    if other_site or other_origin:
        raise HTTPException(
            403,
            f"A page of another origin can't use this gateway, apart from the API if {PREFIX}CORS_ORIGINS names it.",
        )
