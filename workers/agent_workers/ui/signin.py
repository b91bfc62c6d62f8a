"""Signing in to the pages.

The cookie is an expiry time, signed with the API key. So any replica can check it, and it doesn't contain the key.
"""

from __future__ import annotations

import hmac
import time
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response

from agent_workers.client.direct import DirectBackend
from agent_workers.ui.rendering import PostedForm, link, new_router, redirect, render

router = new_router()

_COOKIE = "agent_workers_ticket"
_COOKIE_SECONDS = 12 * 3600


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


VisitorBackend = Annotated[DirectBackend, Depends(_visitors_backend)]
"""Annotates the route parameter that receives the backend, confined to the tenant who has signed in."""


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "") -> Response:
    if not request.app.state.keys.required:
        return redirect(link(request))
    return render(request, "signin.html", next=next, wrong=False)


@router.post("/sign-in")
def sign_in(request: Request, form: PostedForm) -> Response:
    key, wanted = form.get("key", "").strip(), form.get("next", "")
    if request.app.state.keys.tenant(key) is None:
        return render(request, "signin.html", 403, next=wanted, wrong=True)
    response = redirect(wanted if wanted.startswith(link(request)) and ".." not in wanted else link(request))
    cookie = _signed_cookie(key, str(int(time.time()) + _COOKIE_SECONDS))
    # SameSite=Lax rather than Strict, so that a link from another site, such as an alert's, opens its run signed in.
    response.set_cookie(
        _COOKIE, cookie, _COOKIE_SECONDS, path=link(request), secure=_is_https(request), httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = redirect(link(request, "/sign-in"))
    response.delete_cookie(_COOKIE, path=link(request))
    return response


def _signed_cookie(key: str, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(key.encode(), f'runs page until {expiry}'.encode(), 'sha256').hex()}"


def _signing_key(backend: DirectBackend, cookie: str) -> str | None:
    """The API key that signed the cookie, or None if it has expired. Removing a key signs out all who used it."""
    expiry = cookie.partition(".")[0]
    for secrets in backend.settings.api_keys.values():
        for secret in secrets if isinstance(secrets, list) else [secrets]:
            key = secret.get_secret_value().strip()
            if hmac.compare_digest(_signed_cookie(key, expiry).encode(), cookie.encode()):
                return key if int(expiry) > time.time() else None
    return None


def _is_https(request: Request) -> bool:
    """Whether the browser uses HTTPS. Origin is checked first: behind a TLS proxy, the request itself is plain HTTP."""
    return request.headers.get("origin", request.url.scheme).startswith("https")
