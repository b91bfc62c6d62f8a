"""Request headers, which hold credentials: no error may quote one."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_SECRET_HEADER = re.compile("auth|key|token|secret", re.IGNORECASE)
_SHORTEST_SECRET = 8  # hiding a placeholder such as "x" would shred the message
_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def sendable(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Drops the newline that a secret read from a file ends with. HTTP clients refuse a bad value by quoting it."""
    for name, value in (headers or {}).items():
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise ValueError(f"The value of the header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in (headers or {}).items()}


def account_headers() -> dict[str, str]:
    """Whom OpenAI bills, as the environment has it."""
    return {name: value for name, variable in _ACCOUNT_VARIABLES.items() if (value := os.environ.get(variable))}


def without_secrets(message: str, headers: Mapping[str, str]) -> str:
    """Some servers echo the key that they refuse."""
    for name, value in headers.items():
        if _SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[hidden]")
    return message
