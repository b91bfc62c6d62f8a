"""Tool call ids that a provider takes. A session may hold ids from any other provider."""

from __future__ import annotations

import hashlib
import re

_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


def id_from(seed: str) -> str:
    """An id of nine letters and digits, the only form that every provider accepts."""
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in hashlib.sha256(seed.encode()).digest()[:9])


def fitting(given: str | None, form: str | None) -> str | None:
    """The id, or a stand-in if it doesn't match the pattern `form`. A call and its result get the same one."""
    return id_from(given) if given and form and not re.fullmatch(form, given) else given
