"""State, records and events as the ledger's JSON text. Media go to a table of their own, once for each session."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from agent_core.events import RunResponseEvent
from agent_core.run.outcomes import Outcome
from agent_core.run.records import Record
from agent_core.run.state import RunState
from agent_core.shape import Shape
from agent_workers.ledger import media
from agent_workers.ledger.database import Ledger

SIGNATURE = ("run_id", "parent_run_id", "session_id", "agent_id", "agent_name")
"""What all events of a run share. It is stored once, in the run's row."""

_RECORDS = TypeAdapter(list[Record])
_EVENTS = TypeAdapter(list[RunResponseEvent])
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Outcome)


class Codec:
    def __init__(self, source: sa.Connection | Ledger, run: Any) -> None:
        """`run` has the columns `tenant`, `session_id` and `root`. Whoever holds a connection must pass that."""
        self._run = run
        self.blobs = media.blobs(source, run)

    def dump(self, value: Shape) -> str:
        return value.model_dump_json(exclude_none=True, context=self.blobs)

    def dump_records(self, records: list[Record]) -> str | None:
        return _RECORDS.dump_json(records, exclude_none=True, context=self.blobs).decode() if records else None

    def state(self, text: str) -> RunState:
        return RunState.model_validate_json(text, context=self.blobs)

    def records(self, text: str) -> list[Record]:
        return _RECORDS.validate_json(text, context=self.blobs)

    def store_media(self, connection: sa.Connection) -> None:
        """Call it in the transaction that stores what was dumped."""
        media.store(connection, self._run, self.blobs)


def load_outcome(text: str) -> Outcome:
    return _OUTCOME.validate_json(text)


def dump_events(events: list[RunResponseEvent]) -> str | None:
    return (
        _EVENTS.dump_json(events, exclude_none=True, exclude={"__all__": set(SIGNATURE)}).decode() if events else None
    )


def load_events(text: str | bytes | None, signature: dict[str, str | None]) -> list[RunResponseEvent]:
    return [event.model_copy(update=signature) for event in _EVENTS.validate_json(text)] if text else []
