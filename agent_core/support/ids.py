"""Identifiers."""

from __future__ import annotations

import json
import os
import random
import uuid

_NAMESPACE = uuid.UUID("8c1f5c0e-5b0a-4f0e-9d43-6f1f0c7a2b19")

_random = random.Random()  # our own, which a tool that seeds the module's can't make repeat
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    return str(uuid.uuid4())


def nonce() -> str:
    """Unique, but no secret. Asking the kernel for randomness would hand the GIL to another thread each time."""
    return _random.randbytes(12).hex()


def derived_id(*parts: str) -> str:
    """The same in every process and on every attempt. Stored data depends on it, so it must never change."""
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))
