"""Authentication.

An API key names its tenant. It is in the setting `API_KEYS`, or stored in the ledger with a name and a role. If there
has never been a key, the gateway serves any caller on this machine, except a browser that a page outside
`CORS_ORIGINS` is driving. A token names the key that made it.
"""

from __future__ import annotations

import hmac
import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agent_workers.client.direct import DirectBackend
from agent_workers.client.tokens import is_token
from agent_workers.errors import SetupError, Unauthorized
from agent_workers.gateway.confined import ConfinedBackend
from agent_workers.gateway.roles import Caller
from agent_workers.gateway.signers import Signers
from agent_workers.gateway.stored_keys import StoredKeys
from agent_workers.ledger.keys import has_our_form, hashed, proof_of
from agent_workers.settings import PREFIX, Settings

_KEY = re.compile(r"[!-~]+")


class Keys:
    """The keys in `API_KEYS`, at `app.state.keys`. They are compared as digests, so timing reveals no key's length."""

    def __init__(self, settings: Settings) -> None:
        self._tenants: dict[str, str] = {}
        self.all: list[str] = []
        """The keys themselves, which sign the pages' cookies."""
        for tenant, keys in settings.api_keys.items():
            for secret in keys if isinstance(keys, list) else [keys]:
                self.all.append(key := secret.get_secret_value().strip())
                if not _KEY.fullmatch(key):
                    raise SetupError(f"A key of tenant {tenant!r} in {PREFIX}API_KEYS must be ASCII, without spaces.")
                if (other := self._tenants.setdefault(hashed(key), tenant)) != tenant:
                    raise SetupError(f"The tenants {other!r} and {tenant!r} have the same key in {PREFIX}API_KEYS.")

    def callers(self) -> list[Caller]:
        return [Caller(tenant, settings_key_hash=digest) for digest, tenant in self._tenants.items()]

    def tenant(self, key: str | None) -> str | None:
        """The key's tenant, or None if it isn't one of these keys."""
        given = hashed(key or "")
        matches = [tenant for digest, tenant in self._tenants.items() if hmac.compare_digest(digest, given)]
        return matches[0] if matches else None


_bearer = HTTPBearer(
    auto_error=False, description=f"A key from `agent-workers keys create` or {PREFIX}API_KEYS, or a browser's token."
)
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


async def identify(request: Request, key: str) -> Caller | None:
    """The caller who has this key, which may be empty. None if they must be refused, or it is a token."""
    stored: StoredKeys = request.app.state.stored_keys
    if (tenant := request.app.state.keys.tenant(key)) is not None:
        return Caller(tenant, settings_key_hash=hashed(key))
    if is_token(key):
        return None
    if has_our_form(key):
        found = await stored.find(proof_of(key))
        return Caller(found.tenant, found) if found else None
    return None if await stored.are_required() else Caller("", is_anonymous=True)


async def authenticate(request: Request) -> Caller:
    given = await _bearer(request)
    if caller := await identify(request, given.credentials if given else ""):
        return caller
    if given and is_token(given.credentials):
        signers: Signers = request.app.state.signers
        return await signers.holder(given.credentials)
    if given:
        raise Unauthorized("That API key is wrong, or has been revoked.")
    raise Unauthorized("Send an API key, as in: Authorization: Bearer KEY")


async def _callers_backend(request: Request, _: Credentials) -> DirectBackend:
    """Checks the key a second time, since it may have been revoked while the body was arriving."""
    backend: DirectBackend = request.app.state.backend
    caller = await authenticate(request)
    return ConfinedBackend(backend, caller.tenant, caller.grant) if caller.grant else backend.for_tenant(caller.tenant)


CallerBackend = Annotated[DirectBackend, Depends(_callers_backend)]
"""Annotates the route parameter that receives the caller's backend. It also tells OpenAPI that a key is needed."""


async def require_metrics_key(request: Request, given: Credentials) -> None:
    """Guards the metrics, which cover all tenants. Only `METRICS_KEY` reads them if it is set.

    Otherwise any key in `API_KEYS` does. A stored key may be a customer's, so it must be the default tenant's.
    """
    secret = request.app.state.backend.settings.metrics_key
    if secret is None:
        if (caller := await authenticate(request)).grant or (caller.key and caller.tenant):
            needed = f"{PREFIX}METRICS_KEY, or a key of the default tenant"
            raise HTTPException(403, f"The metrics cover all tenants. Reading them takes {needed}.")
    elif not (given and hmac.compare_digest(hashed(secret.get_secret_value().strip()), hashed(given.credentials))):
        raise Unauthorized(f"Send {PREFIX}METRICS_KEY, as in: Authorization: Bearer KEY")
