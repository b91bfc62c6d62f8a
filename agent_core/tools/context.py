"""What a tool may know about the call that it serves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agent_core.support.concurrency import Abort


class Injected:
    """A tool parameter annotated with a subclass is filled by the runtime and hidden from the model."""


@dataclass(kw_only=True)
class ToolContext(Injected):
    """Annotate a tool's parameter with this. Unlike an `agent` parameter, it lets calls run in parallel."""

    run_id: str = ""
    """The run that made the call."""
    root_run_id: str = ""
    """The run at the top of its team."""
    tenant: str = ""
    """Empty unless the run was submitted for a tenant."""
    session_id: str = ""
    """The run's session."""
    user_id: str | None = None
    """The run's user."""
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    """The agent's context and the run's, with their functions resolved."""
    attempt: int = 1
    """Starts at 1. Goes up with each retry, and each time that a lost worker makes the call run again."""
    idempotency_key: str = ""
    """The same on every attempt of this call. Pass it to the service that the tool calls."""
    _abort: Abort = field(default_factory=Abort, repr=False)
    _report: Callable[[str], None] | None = field(default=None, repr=False)

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted, for any reason."""
        return self._abort.is_set

    def progress(self, text: str) -> None:
        """Sends a `ToolCallProgress` event to the caller."""
        if self._report and not self.cancelled:
            self._report(text)
