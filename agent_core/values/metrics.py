"""The tokens and seconds of one call, and of a whole session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

OTHER_NAMES = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}
"""OpenAI's names for two metrics, which Agno programs use, each with ours."""


class Metrics(dict[str, Any]):
    """The measures of one call: a dict whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if (key := name if name in self else OTHER_NAMES.get(name, name)) not in self:
            raise AttributeError(f"There is no metric {name!r}, only {', '.join(self)}.")
        return self[key]

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, handler(dict[str, Any]))


@dataclass
class SessionMetrics:
    """Totals over the model calls of a session's runs."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    time: float = 0
    prompt_tokens: int = field(init=False)
    completion_tokens: int = field(init=False)

    def __post_init__(self) -> None:
        self.prompt_tokens, self.completion_tokens = self.input_tokens, self.output_tokens

    @classmethod
    def of(cls, runs: Iterable[Mapping[str, list[Any]]]) -> Self | None:
        """Adds up the `metrics` of runs. None if there are no runs."""
        if not (runs := list(runs)):
            return None
        names = (each.name for each in fields(cls) if each.init)
        return cls(**{name: sum(value for run in runs for value in run.get(name, ())) for name in names})
