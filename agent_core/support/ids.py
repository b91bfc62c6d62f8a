"""Identifiers."""

from __future__ import annotations

import hashlib
import json
import random
import uuid

from agent_core.support.forks import after_fork

_NAMESPACE = uuid.UUID("8c1f5c0e-5b0a-4f0e-9d43-6f1f0c7a2b19")

_random = random.Random()  # a separate generator, so that a tool that calls `random.seed` can't make ids repeat
after_fork(_random.seed)


def new_id() -> str:
    return str(uuid.uuid4())


def nonce() -> str:
    """A value that is unique but not secret. It avoids `os.urandom`, which would release the GIL on every call."""
    return _random.randbytes(12).hex()


def derived_id(*parts: str) -> str:
    """An id computed from `parts`, so it is the same in every process and on every attempt.

    Stored data depends on it, so the computation must never change.
    """
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))


def short_hash(text: str) -> str:
    """Stands for any text in a key, an element's id or a form field's name. Stored data depends on it too."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]
