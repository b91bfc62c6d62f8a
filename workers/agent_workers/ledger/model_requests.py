"""Numbering a run's model requests, as `fork` counts them.

A request counts if it asks for the run's next reply, and counts once however many attempts it takes. Requests to
reason, parse, remember, summarise or cut don't continue the conversation, so a fork can't start from them.
"""

from __future__ import annotations

from typing import NamedTuple

import sqlalchemy as sa

from agent_core.run.corrections import reads_mail
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Run, StepStatus
from agent_workers.ledger.tables import journal

_HAS_REPLY = journal.c.records.contains('{"kind":"replied","message":{"role":"assistant"', autoescape=True)


class Request(NamedTuple):
    effect: int
    """The effect of its latest attempt."""
    entry: int
    """What the journal has before this entry led to the request."""


def of(ledger: Ledger, run: Run) -> list[Request]:
    """The requests of a top-level run as `run` shows it, in order. The last may have no reply. A child run has none."""
    if run.root is not None:
        return []
    query = sa.select(journal.c.effect, journal.c.entry, journal.c.status, _HAS_REPLY.label("has_reply"))
    query = query.filter_by(root=run.id, run=run.id, kind="model").where(journal.c.entry <= run.entries)
    with ledger.connect() as connection:
        attempts = connection.execute(query.order_by(journal.c.entry)).all()
    found = [Request(each.effect, each.entry) for each in attempts if each.has_reply]

    state = Codec(ledger, run).shown_state(run.state)
    unanswered = [effect.id for effect in state.pending.values() if reads_mail(effect)]
    if attempts and attempts[-1].status != StepStatus.completed and state.phase == "answer":
        unanswered.append(attempts[-1].effect)
    return found + [Request(effect, run.entries + 1) for effect in unanswered[:1]]


def numbers(ledger: Ledger, run: Run) -> dict[int | None, int]:
    """Each request's number, from 1, by the effect of its latest attempt."""
    return {request.effect: number for number, request in enumerate(of(ledger, run), 1)}
