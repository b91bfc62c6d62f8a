"""Streams text to the caller before the outcome that holds it is committed."""

from __future__ import annotations

from agent_core.perform.scope import Scope
from agent_core.run.content import gap_before
from agent_core.run.decision import stores_event, with_run_ids
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.shape import clean


class LiveText:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._pieces: list[str] = []

    def send(self, piece: str) -> None:
        if not piece or self._scope.abort.is_set:
            return
        gap = "" if self._pieces else gap_before(self._scope.state, piece)
        self._pieces.append(piece := gap + clean(piece))
        event = RunResponseEvent(event=RunEvent.run_response_content, content=piece, content_type="str")
        self._scope.emit(with_run_ids(event, self._scope.state))

    @property
    def to_store(self) -> list[str] | None:
        """The pieces as they were sent, if the agent keeps content events."""
        scope = self._scope
        return (self._pieces or None) if stores_event(scope.agent, scope.state, RunEvent.run_response_content) else None
