"""What a stream holds: copies of journal entries, and the tokens and progress that exist nowhere else.

The ledger may have lost an entry since it was copied, so readers treat a copy only as a signal to read the ledger.
Readers of release 0.1.0 still take their events from the copy.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from itertools import chain
from typing import Any

from agent_core.values.events import RunResponseEvent
from agent_workers.event_kinds import KINDS_OF_0_1_0, is_known
from agent_workers.ledger.rows import Entry, Run
from agent_workers.transport.pool import Command

Fields = dict[bytes, bytes]


@dataclass(frozen=True)
class Live:
    """An event from a step that is still running."""

    after: int
    """The length of the journal when the step was claimed."""
    effect: int
    attempt: int
    offset: int
    """For tokens: how many characters of the same kind came before in this attempt."""
    event: RunResponseEvent
    began: float = 0
    """When the step was claimed.

    After a failover, this tells the claim from a lost one with the same effect and attempt. Release 0.1.0 doesn't send
    it.
    """


def stream_key(root: Run) -> str:
    """The Redis key of a run's stream.

    It includes the run's key in the ledger, which is never reused. So no other tenant's run, or lost run, shares it.
    """
    return key_of(root.id, root.run_id)


def key_of(root: int, run_id: str) -> str:
    return f"aw:events:{root}:{run_id}"


def blank_key(root: int, run_id: str) -> str:
    """The key of the empty stream that marks a deleted run.

    Every write copies it, if it exists, over the run's stream. So events that arrive after the deletion vanish.
    """
    return f"aw:deleted:{root}:{zlib.crc32(run_id.encode())}"


def append_commands(root: Run, fields: dict[str, Any], ttl: int) -> list[Command]:
    """The commands that add a message to a run's stream, and keep the stream for `ttl` more seconds."""
    key = stream_key(root)
    return [
        ("XADD", key, "*", *chain.from_iterable(fields.items())),
        ("EXPIRE", key, ttl),
        ("COPY", blank_key(root.id, root.run_id), key, "REPLACE"),  # does nothing unless the run was deleted
    ]


def pack_entry(entry: Entry) -> dict[str, Any]:
    head = json.dumps([entry.number, entry.effect, entry.attempt, entry.run_ids if entry.events else {}])
    return {"entry": head, "events": entry.events or ""} | ({"closes": 1} if entry.closes else {})


def pack_live(live: Live) -> dict[str, Any]:
    head = json.dumps([live.after, live.effect, live.attempt, live.offset])
    # Readers of 0.1.0 would raise on a newer kind of event. To them it looks like entry 0, which they skip.
    heads = {"live": head} if live.event.event in KINDS_OF_0_1_0 else {"later": head, **pack_entry(Entry(0))}
    return {**heads, "event": live.event.to_json(), "began": repr(live.began)}


def closes(fields: Fields) -> bool:
    return b"closes" in fields


def unpack(fields: Fields) -> Entry | Live:
    if (head := fields.get(b"live") or fields.get(b"later")) and is_known(event := json.loads(fields[b"event"])):
        after, effect, attempt, offset = json.loads(head)
        return Live(after, effect, attempt, offset, RunResponseEvent.from_dict(event), float(fields.get(b"began", 0)))
    number, effect, attempt, run_ids = json.loads(fields[b"entry"])
    return Entry(number, effect, attempt, fields[b"events"].decode(), run_ids, closes(fields))
