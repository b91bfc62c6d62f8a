"""Streams text to the caller before the outcome that holds it is committed."""

from __future__ import annotations

from agent_core.perform.scope import Scope
from agent_core.run.content import gap_before, gap_before_reasoning
from agent_core.run.decision import stores_event, with_run_ids
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.shape import clean


class LiveText:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._pieces: list[str] = []
        self._has_reasoned = False

    def send(self, piece: str) -> None:
        if not piece or self._scope.abort.is_set:
            return
        gap = "" if self._pieces else gap_before(self._scope.state, piece)
        self._pieces.append(piece := gap + clean(piece))
        self._emit(RunEvent.run_response_content, piece)

    def send_reasoning(self, piece: str) -> None:
        if not self._has_reasoned and (piece := piece.lstrip()):
            piece, self._has_reasoned = gap_before_reasoning(self._scope.state) + piece, True
        if piece and not self._scope.abort.is_set:
            self._emit(RunEvent.reasoning_content, clean(piece))

    def _emit(self, kind: RunEvent, piece: str) -> None:
        event = RunResponseEvent(event=kind, content=piece, content_type="str")
        self._scope.emit(with_run_ids(event, self._scope.state))

    @property
    def to_store(self) -> list[str] | None:
        """The pieces as they were sent, if the agent keeps content events."""
        scope = self._scope
        return (self._pieces or None) if stores_event(scope.agent, scope.state, RunEvent.run_response_content) else None
