"""The secrets that sign webhooks. No message here quotes one."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from datetime import datetime

from standardwebhooks.webhooks import Webhook

from agent_workers.errors import SetupError
from agent_workers.settings import PREFIX, Settings

_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_FEWEST_BYTES, _MOST_BYTES = 24, 64
_CURE = "Make one with: echo whsec_$(openssl rand -base64 32)"


def sign(settings: Settings, tenant: str, message_id: str, now: datetime, body: str) -> str:
    """The header `webhook-signature`. It has a signature for each secret, and a receiver accepts any one of them."""
    return " ".join(Webhook(secret).sign(message_id, now, body) for secret in _secrets(settings, tenant))


def check_secrets(settings: Settings) -> list[str]:
    """Raises `SetupError` for a secret that can't sign, and returns a warning for each that is weak.

    A weak secret keeps signing as it does, since its receiver has the same one.
    """
    warnings = []
    for tenant in settings.webhook_secrets:
        whose = f"of tenant {tenant!r} in {PREFIX}WEBHOOK_SECRETS"
        if not (secrets := _secrets(settings, tenant)):
            raise SetupError(f"The list of secrets {whose} is empty.")
        for number, secret in enumerate(secrets, 1):
            which = f"Secret {number} {whose}" if secrets[1:] else f"The secret {whose}"
            try:
                Webhook(secret)
            except Exception:
                raise SetupError(f"{which} must be whsec_ followed by base64. {_CURE}") from None
            if faults := " It also ".join(_faults(secret.removeprefix("whsec_"))):
                warnings.append(f"{which} {faults} It still signs, but should be replaced. {_CURE}")
    return warnings


def _secrets(settings: Settings, tenant: str) -> list[str]:
    given = settings.webhook_secrets[tenant]
    return [secret.get_secret_value() for secret in (given if isinstance(given, list) else [given])]


def _faults(encoded: str) -> Iterator[str]:
    if not _BASE64.fullmatch(encoded):
        yield (
            "isn't standard base64. Its other characters, such as the - and _ of URL-safe base64, are left out of the "
            "key, and a receiver's library may read them differently."
        )
    size = len(base64.b64decode(f"{encoded}=="))  # decoded as `Webhook` does it
    if not _FEWEST_BYTES <= size <= _MOST_BYTES:
        yield f"gives a {size}-byte key, where Standard Webhooks asks for {_FEWEST_BYTES} to {_MOST_BYTES} bytes."
