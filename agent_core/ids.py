"""Identifiers."""

from __future__ import annotations

import json
import uuid

_NAMESPACE = uuid.UUID("8c1f5c0e-5b0a-4f0e-9d43-6f1f0c7a2b19")


def new_id() -> str:
    return str(uuid.uuid4())


def derived_id(*parts: str) -> str:
    """The same in every process and on every attempt. Stored data depends on it, so it must never change."""
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))
