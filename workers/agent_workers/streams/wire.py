"""What a stream holds: journal entries, and the tokens and progress that exist nowhere else."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from agent_core.events import RunResponseEvent
from agent_workers.ledger.rows import Entry, Run

Fields = dict[bytes, bytes]


@dataclass(frozen=True)
class Live:
    """An event from a step that is still running."""

    after: int
    """The length of the journal when the step was claimed."""
    effect: int
    attempt: int
    offset: int
    """For tokens: how many characters of this attempt came before."""
    event: RunResponseEvent


def stream_key(root: Run) -> str:
    """The ledger's key sets tenants apart, and the run id a ledger from the one that it replaced."""
    return f"aw:events:{root.id}:{root.run_id}"


def pack_entry(entry: Entry) -> dict[str, Any]:
    head = json.dumps([entry.number, entry.effect, entry.attempt, entry.signature if entry.events else {}])
    return {"entry": head, "events": entry.events or ""} | ({"closes": 1} if entry.closes else {})


def pack_live(live: Live) -> dict[str, Any]:
    return {"live": json.dumps([live.after, live.effect, live.attempt, live.offset]), "event": live.event.to_json()}


def closes(fields: Fields) -> bool:
    return b"closes" in fields


def unpack(fields: Fields) -> Entry | Live:
    if b"live" in fields:
        after, effect, attempt, offset = json.loads(fields[b"live"])
        return Live(after, effect, attempt, offset, RunResponseEvent.model_validate_json(fields[b"event"]))
    number, effect, attempt, signature = json.loads(fields[b"entry"])
    return Entry(number, effect, attempt, fields[b"events"], signature, closes(fields))
