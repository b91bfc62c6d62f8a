"""Tokens for browsers: what one grants, and how it is signed.

A token is a JWT behind a prefix. It is signed with both the ledger's secret and the key that made it. So it dies with
either, and its holder can't use it to test guesses at a weak key.

`jwt` is imported late: it loads `cryptography`, which takes 8 MB, and most processes never meet a token.
"""

from __future__ import annotations

import hmac
import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from agent_core.errors import LimitExceeded
from agent_core.values.memories import DEFAULT_USER
from agent_core.values.options import Name
from agent_core.values.shape import Shape
from agent_workers.errors import Unauthorized

DEFAULT_SECONDS = 900
EXPIRED = "That token has expired."
REFUSED = "That token is wrong, or has been revoked."

_PREFIX = "awt_"
_LONGEST_SECONDS = 86_400
_MOST_BYTES = 4000
"""Many proxies refuse a header of 8 KB."""


class TokenRequest(Shape):
    model_config = ConfigDict(extra="forbid", defer_build=False)

    user_id: Name
    agents: list[Name] = Field(min_length=1, description="The agents that the user may run.")
    seconds: Annotated[float, Field(gt=0, le=_LONGEST_SECONDS, strict=True)] = DEFAULT_SECONDS
    can_approve: bool = Field(False, strict=True, description="Lets the user answer the pauses of their own runs.")

    @field_validator("user_id")
    @classmethod
    def _require_a_real_user(cls, user_id: str) -> str:
        if user_id == DEFAULT_USER:
            raise ValueError(f"{DEFAULT_USER!r} has the memories of all runs without a user. Give this user another id")
        return user_id


class Token(Shape):
    token: str
    expires_at: int = Field(description="In Unix seconds.")


@dataclass(frozen=True)
class Grant:
    user_id: str
    agents: tuple[str, ...]
    can_approve: bool
    expires_at: int
    """In Unix seconds."""


@dataclass(frozen=True)
class Signer:
    """Makes and checks the tokens of one maker."""

    secret: str = field(repr=False)
    """The ledger's."""
    tenant: str
    maker: str = field(default="", repr=False)
    """The hash of the maker's key. It is empty for a direct client."""

    @property
    def id(self) -> str:
        """Names the signer in its tokens. Without the secret, it says nothing about the key."""
        return self._derive("id").hex()[:24]

    def sign(self, asked: TokenRequest) -> Token:
        import jwt

        expires_at = math.ceil(time.time() + asked.seconds)
        claims = {"sub": asked.user_id, "agents": asked.agents, "can_approve": asked.can_approve, "exp": expires_at}
        header = {"kid": self.id, "tenant": self.tenant}
        token = _PREFIX + jwt.encode(claims, self._derive("signature"), "HS256", header)
        if len(token) > _MOST_BYTES:
            raise LimitExceeded(f"The token would have {len(token):,} bytes, over {_MOST_BYTES:,}. Name fewer agents.")
        return Token(token=token, expires_at=expires_at)

    def verify(self, token: str) -> Grant:
        import jwt

        try:
            claims = jwt.decode(token.removeprefix(_PREFIX), self._derive("signature"), ["HS256"])
        except jwt.PyJWTError as error:
            raise Unauthorized(EXPIRED if isinstance(error, jwt.ExpiredSignatureError) else REFUSED) from None
        return Grant(claims["sub"], tuple(claims["agents"]), claims["can_approve"], claims["exp"])

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret.encode(), json.dumps([purpose, self.tenant, self.maker]).encode(), "sha256")


def is_token(text: str) -> bool:
    """Whether the text is meant as a token, valid or not."""
    return text.startswith(_PREFIX)


def claimed_signer(token: str) -> tuple[str, str]:
    """The tenant and the id of the signer that the token names. Nothing is verified yet."""
    import jwt

    header: Mapping[str, Any] = {}
    if len(token) <= _MOST_BYTES:
        with suppress(jwt.PyJWTError):
            header = jwt.get_unverified_header(token.removeprefix(_PREFIX))
    match header:
        case {"tenant": str(tenant), "kid": str(signer)}:
            return tenant, signer
    raise Unauthorized(REFUSED)
