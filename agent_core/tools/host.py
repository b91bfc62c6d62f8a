"""What a driver supplies, so that a tool can make steps and wait, and be chosen for its run."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from agent_core.values.waits import Memo


class Runnable(Protocol):
    """Stands in for `Agent`, which lies above this module."""

    name: str | None
    response_model: type[BaseModel] | None
    session_state: dict[str, Any] | None


class ChildAgent(NamedTuple):
    name: str
    is_workflow: bool


class Host:
    """This base class keeps nothing, as suits a `ToolContext` that a unit test has made."""

    has_signals = False
    caches_results = True

    def now(self) -> float:
        """The Unix time on the clock by which the driver ends waits."""
        return time.time()

    def metadata(self) -> dict[str, Any]:
        """What the run at the top of the tree was submitted with."""
        return {}

    def memos(self, call_id: str) -> Mapping[str, Memo]:
        """The call's memos by name."""
        return {}

    def keep(self, memo: Memo, title: str, seconds: float) -> bool:
        """Stores the result of a step that took that long. False if the call is no longer this driver's."""
        return True

    def child_agent(self, agent: Runnable | str, call_id: str, wait_name: str) -> ChildAgent:
        """Finds the agent for a wait's children, or raises `ValueError`."""
        raise ValueError("A tool can start a child run only when an agent has called it.")
