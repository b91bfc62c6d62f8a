"""The text in which the filter `text` looks for a phrase: a run's message and its answer, in one letter case.

Submitting writes the message's, and the commit that completes the run writes the answer's. Python folds the case,
because what a database takes for a letter depends on its locale. The texts are columns of the run, and go with it.

A run from an earlier release lacks them. A search then works them out each time, until `fill` has stored them.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic_core import from_json, to_jsonable_python

from agent_core.values.events import RunEvent
from agent_core.values.messages import Message
from agent_core.values.request import RunInput
from agent_core.values.response import RunStatus
from agent_core.values.shape import clean
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import equals, journal, position, runs

_APART = "\x1f"
"""Stands between two values, so that no phrase runs from one into the next."""
_ROLES = ("user", "assistant", "system", "developer", "tool")
_MEDIA_PARTS = ("image_url", "input_audio", "file")
_PART = 500

ARE_MISSING = runs.c.message_text.is_(None) | (
    equals(runs.c.status, RunStatus.completed) & runs.c.answer_text.is_(None)
)

_OF_RUN = (journal.c.root == runs.c.id) & (journal.c.run == runs.c.id)
_ENDING = sa.select(journal.c.events).where(_OF_RUN, journal.c.entry == runs.c.closing_entry).scalar_subquery()
_FIRST_RECORDS = sa.select(journal.c.records).where(
    _OF_RUN, journal.c.kind == "prepare", journal.c.records.is_not(None)
)
_STORE = (
    runs.update()
    .where(runs.c.id == sa.bindparam("key"))
    .values(
        message_text=sa.bindparam("message"),
        answer_text=sa.func.coalesce(runs.c.answer_text, sa.bindparam("answer", type_=sa.Text)),
    )
)


class _Texts(NamedTuple):
    message: str
    answer: str | None


def of_input(given: RunInput | None) -> str:
    if given is None:
        return ""
    message = given.message if given.data is None else from_json(given.data)
    return _joined(_said([message, *(each for each in given.messages or () if each.role == "user")]))


def latest_words(messages: Iterable[Message]) -> str | None:
    """What the user said last: the text of their messages in a row. It stands in for a `message` that is missing."""
    turns = groupby((each for each in messages if each.text.strip()), lambda each: each.role)
    said = ["\n".join(each.text for each in turn) for role, turn in turns if role == "user"]
    return said[-1] if said else None


def stored_words(connection: sa.Connection, keys: Collection[int]) -> dict[int, str | None]:
    """`latest_words` for runs whose request was stored without them."""
    return {
        key: latest_words(Message(role=each["role"], content=each.get("content")) for each in messages)
        for key, messages in _given_messages(connection, keys).items()
    }


def of_answer(content: Any) -> str:
    return _joined(_values(to_jsonable_python(content)))


def hold(connection: sa.Connection, phrase: str) -> sa.ColumnElement[bool]:
    """Whether a run's stored texts have the phrase."""
    texts = (runs.c.message_text, runs.c.answer_text)
    return sa.or_(*(position(connection, text, _fold(phrase)) > 0 for text in texts))


def holding(connection: sa.Connection, keys: Collection[int], phrase: str) -> set[int]:
    """Those of the runs that have the phrase, for runs whose texts are missing."""
    phrase = _fold(phrase)
    return {key for key, its in _work_out(connection, keys).items() if any(phrase in text for text in its if text)}


def fill(ledger: Ledger) -> int:
    """Stores the texts that are missing, in parts, and returns the number of runs. It waits for no run's lock."""
    count, missing = 0, sa.select(runs.c.id).where(runs.c.root.is_(None), ARE_MISSING).order_by(runs.c.id).limit(_PART)
    part = missing
    while True:
        with ledger.connect() as connection:
            if not (keys := connection.scalars(part).all()):
                return count
            found = _work_out(connection, keys)
        with ledger.transaction() as connection:
            free = sa.select(runs.c.id).where(runs.c.id.in_(found)).with_for_update(skip_locked=True)
            if rows := [{"key": key, **found[key]._asdict()} for key in connection.scalars(free)]:
                connection.execute(_STORE, rows)
        count, part = count + len(rows), missing.where(runs.c.id > keys[-1])


def _work_out(connection: sa.Connection, keys: Collection[int]) -> dict[int, _Texts]:
    """The texts of these runs, from their requests and journals. It reads plain JSON, so that no media are loaded."""
    query = sa.select(runs.c.id, runs.c.message_text, runs.c.request, runs.c.status, _ENDING).where(runs.c.id.in_(keys))
    found = {}
    for key, text, request, status, events in connection.execute(query).all():
        if text is None:
            message = from_json(request or "{}").get("message")
            given = _given_messages(connection, [key]).get(key, []) if message is None else []
            text = _joined(_said([message, *(each for each in given if each["role"] == "user")]))
        endings = (event for event in from_json(events or "[]") if event["event"] == RunEvent.run_completed)
        answer = of_answer([event.get("content") for event in endings]) if status == RunStatus.completed else None
        found[key] = _Texts(text, answer)
    return found


def _given_messages(connection: sa.Connection, keys: Collection[int]) -> dict[int, list[Any]]:
    """What each run was given as `messages`. Its state holds them until Prepare has moved them to the journal."""
    first = _FIRST_RECORDS.order_by(journal.c.entry).limit(1).scalar_subquery()
    found = {}
    for key, state, records in connection.execute(sa.select(runs.c.id, runs.c.state, first).where(runs.c.id.in_(keys))):
        messages = from_json(state).get("input", {}).get("messages", [])
        messages += [record["message"] for record in from_json(records or "[]") if record["kind"] == "said"]
        found[key] = [each for each in messages if each.get("keep_in_history", True) and not each.get("from_history")]
    return found


def _said(message: Any) -> Iterator[str]:
    """Like `_values`, but leaves out the roles, types and media of messages and of their content parts."""
    match message:
        case Message(content=content):
            yield from _said(content)
        case {"role": role} if role in _ROLES and ("content" in message or "keep_in_history" in message):
            yield from _said(message.get("content"))
        case {"type": "text", "text": text}:
            yield from _values(text)
        case {"type": kind} if kind in _MEDIA_PARTS and kind in message:
            pass
        case list():
            for part in message:
                yield from _said(part)
        case _:
            yield from _values(message)


def _values(value: Any) -> Iterator[str]:
    """The texts and numbers in a JSON value, without its keys."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def _joined(values: Iterator[str]) -> str:
    return _fold(_APART.join(values))


def _fold(text: str) -> str:
    """The text in one letter case and one Unicode form. The Turkish İ would otherwise keep a dot of its own."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", clean(text)).casefold().replace("i\u0307", "i"))
