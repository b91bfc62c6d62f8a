"""Converts state, records and events to and from the ledger's JSON text.

The text holds only the digests of media. Their bytes go to a separate table, once for each session.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar, get_args

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from agent_core.values.events import RunResponseEvent
from agent_core.values.media import Blobs
from agent_core.values.messages import Message
from agent_core.values.outcomes import Delegated, Outcome
from agent_core.values.records import Cut, Produced, Record, Replied, Spent
from agent_core.values.shape import Shape, explain
from agent_core.values.state import RunState
from agent_workers.errors import Unreadable
from agent_workers.event_kinds import KINDS_OF_0_1_0, is_known
from agent_workers.ledger import files, implied_events, media
from agent_workers.ledger.database import Ledger

RUN_ID_FIELDS = ("run_id", "parent_run_id", "session_id", "agent_id", "agent_name")
"""The fields that all events of a run share. They are stored once, in the run's row."""

S = TypeVar("S", bound=Shape)

_FOR_WORKERS = ("version", "phase", "pending")
_RECORD_KINDS = {kind.model_fields["kind"].default for kind in get_args(get_args(Record)[0])}
_LATER_RECORDS = (Cut, Produced)
_RECORDS = TypeAdapter(list[Record])
_MESSAGES = TypeAdapter(list[Message])
_EVENTS = TypeAdapter(list[RunResponseEvent])
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Outcome)


class Codec:
    def __init__(self, source: sa.Connection | Ledger, run: Any) -> None:
        """`run` needs the attributes `tenant`, `session_id` and `root`.

        A caller that holds a connection must pass it as `source`, so that loading media doesn't need a second one.
        """
        self._run = run
        self.blobs = Blobs(partial(_load_medium, {}, source, run, ""))
        self._files = Blobs(partial(_load_medium, {}, source, run, files.PREFIX))
        """For tools' files, whose bytes `files.store` stores."""

    def dump(self, value: Shape) -> str:
        return value.model_dump_json(exclude_none=True, context=self.blobs)

    def entry_columns(self, records: list[Record], events: list[RunResponseEvent]) -> dict[str, Any]:
        """The columns of a journal entry that hold its records and events."""
        columns = self._record_columns(records)
        return columns | _event_columns(events, columns["records"])

    def _record_columns(self, records: list[Record]) -> dict[str, Any]:
        """The journal's two columns of records. Clients of 0.1.0 raise on a kind that they don't know."""
        oldest: list[Record] = [record for record in records if not isinstance(record, _LATER_RECORDS)]
        later: list[Record] = [record for record in records if isinstance(record, _LATER_RECORDS)]
        return {"records": _dump_records(oldest, self.blobs), "later_records": _dump_records(later, self._files)}

    def dump_report(self, report: Delegated) -> str:
        """A child run's report, as the payload of its parent's step. The child has stored its files."""
        return report.model_dump_json(exclude_none=True, context=self._files)

    def dump_mail(self, messages: list[Message]) -> str:
        return _MESSAGES.dump_json(messages, exclude_none=True, context=self.blobs).decode()

    def mail(self, text: str | None) -> list[Message]:
        with _reading("The run's mail"):
            return _MESSAGES.validate_json(text or "[]", context=self.blobs)

    def outcome(self, text: str) -> Outcome:
        with _reading("The step's outcome"):
            return _OUTCOME.validate_json(text, context=self._files)

    def state(self, text: str) -> RunState:
        return self.load(RunState, text)

    def load(self, shape: type[S], text: str) -> S:
        with _reading("The run's state"):
            return shape.model_validate_json(text, context=self.blobs)

    def shown_state(self, text: str) -> RunState:
        """Reads a state for a client, even if a later release wrote it.

        A client never advances a run, so the fields that only workers need are dropped if they can't be read.
        """
        try:
            return self.state(text)
        except Unreadable:
            with _reading("The run's state"):
                known = {name: value for name, value in dict(from_json(text)).items() if name not in _FOR_WORKERS}
                return RunState.model_validate(known, context=self.blobs)

    def records(self, oldest: str | None, later: str | None = None) -> list[Record]:
        """Reads an entry's two columns of records."""
        return [*_load_records(oldest, self.blobs), *_load_records(later, self._files)]

    def store_media(self, connection: sa.Connection) -> None:
        """Stores the bytes of the media in what was dumped. Call it in the transaction that stores the dumped text."""
        media.store(connection, self._run, self.blobs)


def _load_medium(loaded: dict[str, bytes], source: sa.Connection | Ledger, run: Any, prefix: str, digest: str) -> bytes:
    """Keeps the bytes in `loaded`. Each step makes several codecs, and `functools.cache` is slow to set up."""
    if digest not in loaded:
        with nullcontext(source) if isinstance(source, sa.Connection) else source.connect() as connection:
            loaded[digest] = media.load(connection, run, prefix + digest)
    return loaded[digest]


def _dump_records(records: list[Record], blobs: Blobs) -> str | None:
    if not records:
        return None
    defaults = {index: fields for index, record in enumerate(records) if (fields := _defaults_in(record))}
    return _RECORDS.dump_json(records, exclude=defaults or None, exclude_none=True, context=blobs).decode()


def _defaults_in(record: Record) -> Any:
    """The fields of the commonest records that needn't be written. `exclude_defaults` would drop kinds and times."""
    if type(record) is Spent:
        return {"usage": {name for name, count in vars(record.usage).items() if not count}}
    if type(record) is Replied and record.message.keep_in_history and not record.message.from_history:
        return {"message": {"keep_in_history", "from_history"}}
    return None


def _load_records(text: str | None, blobs: Blobs) -> list[Record]:
    """Skips the kinds that later releases have added.

    Only clients meet those: a run that has such a record is in a format that our workers refuse.
    """
    try:
        return _RECORDS.validate_json(text, context=blobs) if text else []
    except ValidationError:
        with _reading("The run's transcript"):
            return _RECORDS.validate_python(list(filter(_is_known, from_json(text or ""))), context=blobs)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else str(error)
        raise Unreadable(f"{what} is from a later release, or is damaged ({cause[:200]}).") from None


def _is_known(record: dict[str, Any]) -> bool:
    return record.get("kind") in _RECORD_KINDS and ("event" not in record or is_known(record["event"]))


def dump_events(events: list[RunResponseEvent]) -> str | None:
    return (
        _EVENTS.dump_json(events, exclude_none=True, exclude={"__all__": set(RUN_ID_FIELDS)}).decode()
        if events
        else None
    )


def _event_columns(events: list[RunResponseEvent], records: str | None) -> dict[str, Any]:
    """The journal's columns of events, given the entry's column `records`.

    Clients of 0.1.0 raise on a kind of event that they don't know, so later kinds go only into `all_events`.
    """
    oldest = [event for event in events if event.event in KINDS_OF_0_1_0]
    text = dump_events(oldest)
    if len(oldest) < len(events):
        return {"events": text, "all_events": dump_events(events)}
    if text and records and events[0].tool and implied_events.can_replace(text, records, events[0].created_at):
        return {"implied_at": events[0].created_at}
    return {"events": text}


def load_events(text: str | None, run_ids: Mapping[str, str | None]) -> dict[int, RunResponseEvent]:
    """An entry's events, keyed by their index in the entry. Kinds from later releases are skipped."""
    stored = enumerate(from_json(text or "[]"))
    return {index: RunResponseEvent.from_dict({**fields, **run_ids}) for index, fields in stored if is_known(fields)}
