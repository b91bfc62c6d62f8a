"""How our stores lay out a document, and how they tell that it has changed."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from agent_core.knowledge.document import Document
from agent_core.values.shape import clean, require_json


@dataclass(frozen=True, kw_only=True)
class Row:
    key: str
    """Which document this is. Writing a row replaces the one with its key."""
    version: str
    """Changes whenever the row must be written again."""
    source: str
    """The file that it came from, or empty."""
    id: str | None
    name: str | None
    content: str
    meta_data: dict[str, Any]

    @classmethod
    def of(cls, document: Document, model: str, source: str = "") -> Row:
        if not document.content.strip():
            label = document.name or document.id
            raise ValueError(f"{f'Document {label!r}' if label else 'A document'} has no content. Leave it out.")
        id_, name, content = clean(document.id), clean(document.name), clean(document.content)
        meta_data = storable("meta_data", document.meta_data)
        return cls(
            # Metadata is part of the identity: two tenants who store the same text each get a copy.
            key=digest([source, name, content, meta_data] if id_ is None else id_),
            # The model is part of the version: two models' vectors can't be compared, even at the same size.
            version=digest([model, id_, name, content, meta_data, source]),
            source=source,
            id=id_,
            name=name,
            content=content,
            meta_data=meta_data,
        )


def storable(label: str, values: dict[str, Any]) -> dict[str, Any]:
    """The values as they would come back from a store.

    Filters get the same treatment, so that the two compare equal.
    """
    require_json(label, values)
    return clean(dict(json.loads(json.dumps(values), parse_float=_number)))


def digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()


def _number(text: str) -> float:
    """Parses a number so that 2.0 and 2, which are equal in JSON, get the same digest."""
    number = float(text)
    return int(number) if number.is_integer() else number
