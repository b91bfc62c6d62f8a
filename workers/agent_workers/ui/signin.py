"""Signing in. The cookie is a ticket signed with the API key: any replica can check it, and it holds no key."""

from __future__ import annotations

import hmac
import time
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response

from agent_workers.client.direct import DirectBackend
from agent_workers.ui.rendering import Fields, link, new_router, render, see

router = new_router()

_COOKIE = "agent_workers_ticket"
_TICKET_SECONDS = 12 * 3600


async def _visitors_backend(request: Request) -> DirectBackend:
    backend: DirectBackend = request.app.state.backend
    tenant = request.app.state.keys.tenant(_signing_key(backend, request.cookies.get(_COOKIE, "")))
    if tenant is not None:
        return backend.for_tenant(tenant)
    if request.method != "GET":
        raise HTTPException(403, "You aren't signed in. Sign in from another tab, then send this again.")
    path = request.scope["raw_path"].decode("latin-1")
    wanted = f"{path}?{request.url.query}" if request.url.query else path
    raise HTTPException(303, "Sign in first.", {"Location": link(request, "/sign-in", next=wanted)})


Visitor = Annotated[DirectBackend, Depends(_visitors_backend)]
"""A route's parameter: the backend, confined to the tenant who has signed in."""


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "") -> Response:
    if not request.app.state.keys.required:
        return see(link(request))
    return render(request, "signin.html", next=next, wrong=False)


@router.post("/sign-in")
def sign_in(request: Request, form: Fields) -> Response:
    key, wanted = form.get("key", "").strip(), form.get("next", "")
    if request.app.state.keys.tenant(key) is None:
        return render(request, "signin.html", 403, next=wanted, wrong=True)
    response = see(wanted if wanted.startswith(link(request)) and ".." not in wanted else link(request))
    ticket = _ticket(key, str(int(time.time()) + _TICKET_SECONDS))
    # Lax, so that the link in an alert opens its run.
    response.set_cookie(
        _COOKIE, ticket, _TICKET_SECONDS, path=link(request), secure=_is_https(request), httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = see(link(request, "/sign-in"))
    response.delete_cookie(_COOKIE, path=link(request))
    return response


def _ticket(key: str, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(key.encode(), f'runs page until {expiry}'.encode(), 'sha256').hex()}"


def _signing_key(backend: DirectBackend, ticket: str) -> str | None:
    """The key with which a ticket that is still good was signed. So taking a key away ends its tickets."""
    expiry = ticket.partition(".")[0]
    for secrets in backend.settings.api_keys.values():
        for secret in secrets if isinstance(secrets, list) else [secrets]:
            key = secret.get_secret_value().strip()
            if hmac.compare_digest(_ticket(key, expiry).encode(), ticket.encode()):
                return key if int(expiry) > time.time() else None
    return None


def _is_https(request: Request) -> bool:
    """Behind a proxy that ends TLS, only the browser's Origin may tell."""
    return request.headers.get("origin", request.url.scheme).startswith("https")
