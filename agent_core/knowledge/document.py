"""A passage that can be stored and found again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Document:
    content: str
    id: str | None = None
    """Storing another document with this id replaces this one. Unset: the other three fields identify it."""
    name: str | None = None
    meta_data: dict[str, Any] = field(default_factory=dict)
    """JSON values that filters can match."""

    def __post_init__(self) -> None:
        # A caller may pass a run's filters as the metadata, and those are None if the run has none.
        self.meta_data = dict(self.meta_data or {})

    def to_dict(self) -> dict[str, Any]:
        """The `hit`, without a `name` that is unset."""
        return {key: value for key, value in self.hit().items() if value is not None}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Document:
        return cls(**document)

    def hit(self) -> dict[str, Any]:
        """What a model is shown when a search finds this document."""
        return {"name": self.name, "meta_data": self.meta_data, "content": self.content}
