"""prune, delete_session and forget_user, and what Redis keeps."""

import pytest
import sqlalchemy as sa

from agent_core import Image, RunStatus, UserMemory, tool
from agent_core.errors import UnknownRun
from agent_core.testing import call
from agent_core.values.memory_edits import MemoryEdit
from agent_workers.ledger import erase, tables
from agent_workers.testing import embedded
from tests.control.rig import PATIENCE, Hold
from tests.scenarios.scripts import add, make, outage, transfer
from tests.support.waiting import wait_until


def traces_of(rig, text):
    """The tables and streams in which it stands."""
    ledger, redis = rig.process.ledger, rig.process.broker.redis
    with ledger.connect() as connection:
        everything = {
            name: connection.execute(sa.select(sa.text("*")).select_from(sa.table(name))).all()
            for name in sa.inspect(connection).get_table_names()
        }
    everything = {name: [tuple(row) for row in rows] for name, rows in everything.items()}
    everything |= {key: redis.xrange(key) for key in redis.scan_iter(_type="stream")}
    return {name for name, content in everything.items() if text in str(content)}


def test_prune_deletes_only_runs_that_ended_long_enough_ago_and_keeps_their_sessions(rig):
    hold, prune = Hold(), rig.client._backend.prune
    done = rig.submit(make(transfer("clerk"), "Done", name="Leader", team=[make(name="Clerk")]), tags=["pruned-tag"])
    failed = rig.submit(make(outage(400), name="Failing"))
    paused = rig.submit(make(call("add", a=1, b=2), name="Asking", tools=[tool(requires_confirmation=True)(add)]))
    running = rig.submit(make(call("hold"), "Done", tools=[hold.tool]))
    list(rig.client.as_completed([done, failed, paused], timeout=PATIENCE))
    hold.entered()

    assert (prune(3600), prune(0)) == (0, 2)
    assert [handle.run_id for handle in rig.client.list()] == [running.run_id, paused.run_id]
    assert not {"aw_runs", "aw_tags"} & (traces_of(rig, done.run_id) | traces_of(rig, "pruned-tag"))
    assert rig.client.get_session(done.session_id).memory["runs"][0]["content"] == "Done"
    hold.release()
    assert running.result(PATIENCE).content == "Done"


def test_deleting_a_session_stops_its_team_and_leaves_no_word_of_it(rig):
    hold = Hold()
    clerk = make(call("hold"), name="Clerk", tools=[hold.tool])
    leader = make(transfer("clerk", "a-secret"), team=[clerk])
    run = rig.submit(leader, "a-secret", images=[Image(content=b"a-secret")], session_id="doomed")
    rig.submit(leader, "a-secret too", session_id="doomed")
    hold.entered()
    assert {"aw_journal_entries", "aw_media"} < traces_of(rig, "a-secret")

    rig.client.delete_session("doomed")
    hold.abandoned()
    wait_until(lambda: not rig.process.leases.held, PATIENCE)
    assert traces_of(rig, "a-secret") == set()
    with pytest.raises(UnknownRun):
        run.status()


def test_forgetting_a_user_takes_their_runs_sessions_and_memories_and_nobody_elses(rig):
    leader = make(transfer("clerk"), "Done", team=[make(name="Clerk")])
    for user in ("leaving-user", "staying-user"):
        assert rig.submit(leader, user_id=user).result(PATIENCE).status is RunStatus.completed
        memory = UserMemory(memory="Likes tea", memory_id=user)
        rig.process.ledger.memories.apply(user, [MemoryEdit(memory_id=user, memory=memory)])
    staying = traces_of(rig, "staying-user")
    rig.client.forget_user("leaving-user")
    kept = traces_of(rig, "staying-user") - {"aw_daily_totals"}  # a sweep may add that one at any time
    assert (traces_of(rig, "leaving-user"), kept) == (set(), staying - {"aw_daily_totals"})
    assert "aw_memories" in staying


def test_redis_keeps_no_key_of_a_finished_run_past_its_expiry_and_its_events_can_still_be_read(redis_url):
    agent = make(call("add", a=1, b=2), "It is three", tools=[tool(rate_limit="5/second")(add)])
    with embedded(agent, redis_url=redis_url, events_ttl_seconds=1) as client:
        run = client.submit(agent, "Go", stream=True)
        run.result(PATIENCE)
        redis = client._backend.broker.redis
        not_a_runs = (b"_kombu.binding", b"aw:counts", b"aw:bell:")
        wait_until(lambda: all(key.startswith(not_a_runs) for key in redis.scan_iter()), 30, "the keys to expire")
        assert "".join(event.content for event in run.events() if event.event == "RunResponseContent") == "It is three"


@pytest.mark.parametrize("by", ["prune", "erase_session"])
def test_who_answered_a_pause_and_their_note_go_with_the_run(stage, by):
    run = stage.submit(make(call("add", a=1, b=2), "Done", tools=[tool(requires_confirmation=True)(add)]))
    stage.work()
    [asked] = run.result(PATIENCE).tools_requiring_confirmation
    asked.confirmed, asked.confirmation_note = False, "a-secret"
    run.resume([asked])
    stage.work()
    assert stage.rows(sa.select(tables.answers.c.note)) == [("a-secret",)]

    list(erase.prune(stage.ledger, -1)) if by == "prune" else erase.erase_session(stage.ledger, "", run.session_id)
    assert stage.rows(sa.select(tables.answers)) == []
