"""Request headers. They hold credentials, so no error message may quote their values."""

from __future__ import annotations

import re
from collections.abc import Mapping

from agent_core.models.providers import first_variable

_SECRET_HEADER = re.compile("auth|key|token|secret", re.IGNORECASE)
_SHORTEST_SECRET = 8  # replacing a dummy key such as "x" would garble the message
_HIDDEN = "[hidden]"
_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Checks the headers, and strips whitespace such as the newline that ends a secret read from a file.

    We check first because an HTTP client's own error would quote the bad value.
    """
    for name, value in (headers or {}).items():
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise ValueError(f"The value of the header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in (headers or {}).items()}


def account_headers() -> dict[str, str]:
    """The headers that tell OpenAI which organization and project to bill, from the environment."""
    return {name: value for name, variable in _ACCOUNT_VARIABLES.items() if (value := first_variable(variable))}


def without_secrets(message: str, headers: Mapping[str, str]) -> str:
    """The message with the headers' secrets hidden. Some servers echo the key that they refuse."""
    for name, value in headers.items():
        if _SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
            message = message.replace(secret, _HIDDEN)
    return message


def without_values(message: str, headers: Mapping[str, str]) -> str:
    """Like `without_secrets`, for headers that a function gave for one tenant. Any of those may be a secret."""
    for name, value in headers.items():
        for part in (value, *re.split("[ ;=]", value)):  # a server may quote only a token or one cookie
            message = message.replace(part, _HIDDEN) if len(part) >= _SHORTEST_SECRET else message
        if _SECRET_HEADER.search(name) and (short := value.rpartition(" ")[2]):
            message = re.sub(rf"(?<!\w){re.escape(short)}(?!\w)", _HIDDEN, message)
    return message
