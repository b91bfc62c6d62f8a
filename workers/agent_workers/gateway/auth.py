"""Authentication.

An API key names its tenant. If no keys are set, the gateway serves any caller on this machine, except a browser that
another site's page is driving.
"""

from __future__ import annotations

import hashlib
import hmac
import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agent_workers.addresses import is_loopback
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import SetupError, Unauthorized
from agent_workers.settings import PREFIX, Settings

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_KEY = re.compile(r"[!-~]+")


class Keys:
    """The API keys, at `app.state.keys`. They are compared as digests, so timing doesn't reveal a key's length."""

    def __init__(self, settings: Settings) -> None:
        self._tenants: dict[bytes, str] = {}
        self.required = bool(settings.api_keys)
        for tenant, keys in settings.api_keys.items():
            for secret in keys if isinstance(keys, list) else [keys]:
                key = secret.get_secret_value().strip()
                if not _KEY.fullmatch(key):
                    raise SetupError(f"A key of tenant {tenant!r} in {PREFIX}API_KEYS must be ASCII, without spaces.")
                if (other := self._tenants.setdefault(_digest(key), tenant)) != tenant:
                    raise SetupError(f"The tenants {other!r} and {tenant!r} have the same key in {PREFIX}API_KEYS.")

    def tenant(self, key: str | None) -> str | None:
        """The key's tenant, or None if the key is wrong. If no keys are set, every caller is the default tenant, ""."""
        if not self.required:
            return ""
        given = _digest(key or "")
        matches = [tenant for digest, tenant in self._tenants.items() if hmac.compare_digest(digest, given)]
        return matches[0] if matches else None


_bearer = HTTPBearer(auto_error=False, description="A key from AGENT_WORKERS_API_KEYS. It names the tenant.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


async def authenticate(request: Request) -> DirectBackend:
    """The backend, confined to the tenant of the request's key."""
    given = await _bearer(request)
    tenant = request.app.state.keys.tenant(given.credentials if given else None)
    if tenant is None:
        raise Unauthorized("That API key is wrong." if given else "Send an API key, as in: Authorization: Bearer KEY")
    backend: DirectBackend = request.app.state.backend
    return backend.for_tenant(tenant)


async def _callers_backend(request: Request, _: Credentials) -> DirectBackend:
    return await authenticate(request)


CallerBackend = Annotated[DirectBackend, Depends(_callers_backend)]
"""Annotates the route parameter that receives the caller's backend. It also tells OpenAPI that a key is needed."""


async def require_metrics_key(request: Request, given: Credentials) -> None:
    """Guards the metrics, which cover all tenants. Only `METRICS_KEY` reads them if it is set, else any API key."""
    secret = request.app.state.backend.settings.metrics_key
    if secret is None:
        await authenticate(request)
    elif not (given and hmac.compare_digest(_digest(secret.get_secret_value().strip()), _digest(given.credentials))):
        raise Unauthorized(f"Send {PREFIX}METRICS_KEY, as in: Authorization: Bearer KEY")


def require_local(request: Request) -> None:
    """Refuses callers on other machines. Checking Host stops DNS rebinding: a site whose name points at 127.0.0.1."""
    host = _HOST.fullmatch(request.headers.get("host", ""))
    peer_is_local = request.client is None or is_loopback(request.client.host)
    if not (peer_is_local and host and is_loopback(host["ipv6"] or host["name"])):
        raise HTTPException(403, f"Without {PREFIX}API_KEYS, the gateway serves only localhost.")
    require_same_origin(request)


def require_same_origin(request: Request) -> None:
    """Refuses a request that a page of another origin made a browser send, unless the user followed a link."""
    headers = request.headers
    follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    other_site = headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not follows_link
    other_origin = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host", "").lower()
    if other_site or other_origin:
        raise HTTPException(403, "A page of another origin can't use this gateway.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
