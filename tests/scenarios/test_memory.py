"""User memories and session summaries."""

import pytest

from agent_core import Memory, SqliteMemoryDb, UserMemory
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import in_order, make, outage, sent

SUMMARY = {"summary": "Talked about tea", "topics": ["tea"]}


@pytest.fixture
def db(tmp_path):
    return SqliteMemoryDb("memories", db_file=tmp_path / "memories.db")


def facts(holder, user_id):
    return [each.memory for each in holder.get_user_memories(user_id=user_id)]


def test_what_a_user_says_is_remembered_for_that_user_only(drive):
    agent = make("Noted", call("add_memory", memory="Likes tea", topics=["food"]), enable_user_memories=True)
    streamed = drive.stream(agent, "I like tea", user_id="ann")
    assert streamed.kinds[1:] == ["RunResponseContent", "MemoryUpdateStarted", "MemoryUpdateCompleted", "RunCompleted"]
    assert list(sent(agent).tools) == ["add_memory", "update_memory"]
    [kept] = drive.stand_in(agent).get_user_memories(user_id="ann")
    assert (kept.memory, kept.topics, kept.input) == ("Likes tea", ["food"], "I like tea")
    assert facts(drive.stand_in(agent), "bob") == []


def test_the_memory_model_edits_only_this_users_memories(drive, db):
    edits = [
        call("update_memory", memory_id="tea", memory="Likes coffee"),
        call("delete_memory", memory_id="cat"),
        call("update_memory", memory_id="bobs", memory="Stolen"),
        call("clear_memory"),
    ]
    memory = Memory(ScriptedModel(edits, id="scribe"), db, delete_memories=True)
    for user, key in [("ann", "tea"), ("ann", "cat"), ("bob", "bobs")]:
        memory.add_user_memory(UserMemory(memory=f"About {key}", memory_id=key), user_id=user)
    agent = make(memory=memory, enable_user_memories=True)
    drive(agent, user_id="ann")
    assert in_order(sent(agent).system, "About tea", "About cat")
    assert "bobs" not in sent(agent).text + sent(memory).text
    assert (facts(memory, "ann"), facts(memory, "bob")) == (["Likes coffee"], ["About bobs"])


def test_the_model_can_have_a_users_memories_cleared(drive, db):
    memory = Memory(ScriptedModel(call("clear_memory"), id="scribe"), db, clear_memories=True)
    for user in ("ann", "bob"):
        memory.add_user_memory(UserMemory(memory="Likes tea"), user_id=user)
    agent = make(call("update_user_memory", task="Forget it all"), "Done", memory=memory, enable_agentic_memory=True)
    assert drive(agent, user_id="ann").content == "Done"
    assert (sent(memory).texts[-1], len(memory.model.requests)) == ("Forget it all", 1)
    assert (facts(memory, "ann"), facts(memory, "bob")) == ([], ["Likes tea"])


def test_memories_can_be_read_without_being_written(drive, db):
    (memory := Memory(db=db)).add_user_memory(UserMemory(memory="Likes tea"))
    agent = make(memory=memory, add_memory_references=True)
    drive(agent)
    assert ("Likes tea" in sent(agent).system, len(agent.model.requests)) == (True, 1)


def test_a_summary_is_stored_and_opens_the_next_run(drive):
    agent = make("Try oolong", SUMMARY, enable_session_summaries=True)
    assert drive(agent, "Which tea?", user_id="ann").content == "Try oolong"
    assert in_order(sent(agent).text, "Which tea?", "Try oolong")
    summary = drive.stand_in(agent).get_session_summary("s", "ann")
    assert (summary.summary, summary.topics) == ("Talked about tea", ["tea"])
    assert drive.stand_in(agent).get_session_summary("s", "bob") is None
    drive(agent, user_id="ann")
    assert "Talked about tea" in sent(agent, 2).system


def test_memories_and_summaries_can_be_kept_out_of_the_prompt(drive, db):
    memory = Memory(ScriptedModel(lambda request: call("add_memory", memory="Tea") if request.tools else SUMMARY), db)
    agent = make(
        memory=memory,
        enable_user_memories=True,
        enable_session_summaries=True,
        add_memory_references=False,
        add_session_summary_references=False,
    )
    drive(agent)
    drive(agent)
    assert (sent(agent).system, facts(memory, None)) == ("", ["Tea", "Tea"])


def test_a_failing_memory_model_is_only_logged(drive, caplog):
    memory = Memory(ScriptedModel(outage(), id="scribe"))
    agent = make(memory=memory, enable_user_memories=True, enable_session_summaries=True)
    assert drive(agent).content == "ok"
    assert ("failed to remember" in caplog.text, "failed to summarise" in caplog.text) == (True, True)
