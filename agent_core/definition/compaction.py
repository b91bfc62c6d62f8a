"""The options of compaction, which keeps a long run's requests within the model's context window."""

from __future__ import annotations

from dataclasses import dataclass

from agent_core.models.base import Model
from agent_core.models.by_name import as_model
from agent_core.support.type_checks import check_types


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """When a run's requests are cut down, what stays in them, and which model summarises the rest."""

    at_tokens: int | None = None
    """Cuts once a request would have this many tokens. Unset: only when it wouldn't fit the model's window."""
    keep_last: int | None = None
    """How many of the latest turns stay whole, if the window has room for them. Unset: up to three."""
    model: Model | str | None = None
    """Writes the summaries. Unset: the model that answers."""

    def __post_init__(self) -> None:
        check_types(self, "Compaction's")
        object.__setattr__(self, "model", as_model(self.model, "Compaction's model"))
        for name in ("at_tokens", "keep_last"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"Compaction's {name} must be at least 1, not {value}.")


DEFAULT_COMPACTION = Compaction()
