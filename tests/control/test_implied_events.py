"""Events that repeat their entry's records aren't stored, and every release reads them as if they were."""

import json

import pytest
import sqlalchemy as sa

from agent_core.testing import call
from agent_workers.ledger import reads
from agent_workers.ledger.tables import journal
from tests.scenarios.scripts import make

AWKWARD = {"quotes": '"\\\n\x1f', "unicode": "é😀\u2028", "numbers": [1, 1.0, 1e-07, 2**70], "others": [None, True, {}]}


def echo(value: dict) -> str:
    return json.dumps(value, ensure_ascii=False)


def events_of(stage, handle):
    """The entries' events as we read them and as release 0.1.0 does, and the text of them that is stored."""
    run = reads.run(stage.ledger, "", handle.run_id)
    ours = [entry.events for entry in reads.entries(stage.ledger, run, 0)]
    its = stage.rows(sa.text(f"SELECT events FROM aw_journal WHERE root = {run.id} ORDER BY entry"))
    stored = stage.rows(sa.select(journal.c.events).filter_by(root=run.id))
    return [json.loads(text or "[]") for text in ours], [json.loads(text or "[]") for (text,) in its], str(stored)


@pytest.mark.parametrize(("value", "is_stored"), [(AWKWARD, False), ({"escape": "\\u0000"}, True)])
def test_a_calls_events_are_read_from_its_records(stage, value, is_stored):
    handle = stage.submit(make([call("echo", value=value), call("echo", value=value | {"n": 2})], "Done", tools=[echo]))
    stage.work()

    ours, its, stored = events_of(stage, handle)
    tools = [(event["event"], event["tool"]) for events in ours for event in events if "tool" in event]
    assert [kind for kind, _ in tools] == ["ToolCallStarted"] * 2 + ["ToolCallCompleted"] * 2
    assert [tool["tool_args"] for _, tool in tools[:2]] == [{"value": value}, {"value": value | {"n": 2}}]
    assert {tool["result"] for _, tool in tools[2:]} == {echo(value), echo(value | {"n": 2})}
    assert repr(its) == repr(ours)
    assert ("ToolCall" in stored) == is_stored


def test_release_0_1_0_writes_and_deletes_entries_under_the_journals_old_name(stage):
    row = {"root": -1, "run": -1, "entry": 1, "attempt": 1, "finished_at": 0, "kind": "tool", "name": "", "status": ""}
    old = sa.table("aw_journal", *map(sa.column, [*row, "events"]))
    mine = sa.select(journal.c.entry, journal.c.events).filter_by(root=-1)
    with stage.ledger.connect() as connection:
        connection.execute(old.insert().values(**row, events="[]"))
        assert connection.execute(mine).all() == [(1, "[]")]
        connection.execute(old.delete().filter_by(root=-1))
        assert connection.execute(mine).all() == []
