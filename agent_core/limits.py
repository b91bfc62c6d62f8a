"""The sizes past which input is refused."""

from __future__ import annotations

from pydantic import BaseModel, PositiveInt

from agent_core.errors import LimitExceeded


class Limits(BaseModel):
    """On workers, each is a setting."""

    max_message_bytes: PositiveInt = 1_000_000
    max_tool_result_bytes: PositiveInt = 1_000_000
    max_media_bytes: PositiveInt = 20_000_000
    max_json_depth: PositiveInt = 64
    max_team_depth: PositiveInt = 8
    max_model_calls: PositiveInt = 1_000

    def check(self, limit: str, what: str, amount: int) -> None:
        """`what` describes the amount, as in "The message's size in bytes"."""
        if amount > (allowed := getattr(self, limit)):
            raise LimitExceeded(f"{what} is {amount:,}, over the limit {limit.upper()} ({allowed:,}).")

    def check_depth(self, what: str, value: object) -> None:
        depth, level = 0, [value]
        while depth <= self.max_json_depth and (nests := [v for v in level if isinstance(v, dict | list | tuple)]):
            depth += 1
            level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
        self.check("max_json_depth", f"The nesting of {what}", depth)


DEFAULT_LIMITS = Limits()
