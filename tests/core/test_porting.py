"""What programs written for Agno do with an agent and its memory outside a run."""

import asyncio
import io
import json
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from pydantic import BaseModel
from rich.console import Console

from agent_core import (
    Agent,
    Conflict,
    File,
    Memory,
    Message,
    PostgresMemoryDb,
    PostgresStorage,
    SqliteMemoryDb,
    SqliteStorage,
    UserMemory,
    pprint_run_response,
    tool,
)
from agent_core.testing import call
from tests.core.conftest import engine_in
from tests.scenarios.scripts import add, buy, in_order, make, sent, shopper

AGNOS_TABLES = [
    "CREATE TABLE sessions (session_id VARCHAR PRIMARY KEY, user_id VARCHAR, memory JSON, session_data JSON)",
    "CREATE TABLE memories (id VARCHAR PRIMARY KEY, user_id VARCHAR, memory VARCHAR)",
    "CREATE TABLE later_runs (id VARCHAR PRIMARY KEY)",
]


def screen():
    return Console(file=io.StringIO(), width=100)


def shop(**options):
    return make(shopper, tools=[buy], session_state={"cart": []}, **options)


def test_a_messages_metrics_stay_a_dict_and_those_of_an_earlier_release_get_both_names():
    stored = {"input_tokens": 3, "output_tokens": 1}
    message = Message.from_dict({"role": "assistant", "metrics": stored}).model_copy(deep=True)
    assert (message.metrics.prompt_tokens, message.to_dict()["metrics"]) == (3, stored)
    assert json.loads(json.dumps(message.metrics)) == stored
    with pytest.raises(AttributeError, match="no metric 'speed', only input_tokens, output_tokens"):
        message.metrics.speed  # noqa: B018


@pytest.mark.parametrize("use_json_mode", [False, True])
def test_without_structured_outputs_json_mode_decides(use_json_mode):
    class Bill(BaseModel):
        payee: str

    agent = make({"payee": "A"}, response_model=Bill, structured_outputs=False, use_json_mode=use_json_mode)
    agent.run("Hi")
    assert sent(agent).response_format["type"] == ("json_object" if use_json_mode else "json_schema")


def test_a_runs_session_state_goes_over_the_programs_edits():
    agent = shop()
    agent.run("tea")
    del agent.session_state["cart"]
    agent.session_state["vip"] = True
    assert (agent.run("bun", session_state={"cart": ["jam"]}).content, agent.session_state["vip"]) == ("jam, bun", True)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: make().run("Hi", session_state={1: 2}), TypeError, "session_state must be a dict whose keys"),
        (lambda: make().run("Hi", show_tool_calls=True), TypeError, "Pass that to print_response"),
        (lambda: make().rename_session("Tea"), AttributeError, "Set session_name"),
        (lambda: make().deep_copy(update={"nmae": "Bo"}), TypeError, "can't update 'nmae'"),
        (lambda: make().deep_copy(update={"retries": -1}), ValueError, "retries must be at least 0"),
        (lambda: Memory().create_user_memories("Tea"), AttributeError, "enable_user_memories"),
        (lambda: Memory().search_user_memories(query="tea"), ValueError, "can't be searched by meaning"),
        (lambda: SqliteStorage("sessions", mode="team"), ValueError, "only mode is 'agent'"),
    ],
)
def test_what_is_not_here_is_refused_with_its_cure(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_restarted_agent_has_its_sessions_metrics_and_state(storage):
    before = shop(storage=storage, session_id="s", agent_id="shop")
    tokens = sum(sum(before.run(item).metrics["total_tokens"]) for item in ("tea", "jam"))
    after = shop(storage=storage, session_id="s")
    assert (after.session_metrics.total_tokens, after.load_session()) == (tokens, "s")
    assert [len(storage.get_all_sessions(entity_id=each)) for each in ("shop", "other")] == [1, 0]
    after.session_state["cart"].remove("tea")
    assert after.run("bun").content == "jam, bun"
    after.delete_session("s")
    assert (after.session_metrics, after.session_state, storage.read("s")) == (None, {"cart": []}, None)


def test_a_new_session_is_new_for_every_user_and_deletes_nothing():
    agent = shop(memory=Memory())
    agent.memory.add_user_memory(UserMemory("Likes tea."), user_id="ann")
    old = [agent.run("tea", user_id=user).session_id for user in ("ann", "bob")]
    agent.new_session()
    assert (agent.session_state, agent.session_id in old) == ({"cart": []}, False)
    assert [agent.run("jam", user_id=user).content for user in ("ann", "bob")] == ["jam", "jam"]
    assert (agent.run("bun", session_id=old[0]).content, len(agent.get_user_memories("ann"))) == ("tea, bun", 1)


def test_a_copy_has_its_own_settings_and_members_and_shares_what_cannot_be_copied():
    storage, lock = SqliteStorage("copies"), threading.Lock()
    agent = make(instructions=["Be brief."], team=[make(name="Bo")], context={"lock": lock, "ids": []}, storage=storage)
    twin = agent.deep_copy(update={"name": "Eve"})
    twin.instructions.append("Be kind.")
    twin.context["ids"].append(1)
    twin.model.id, twin.team[0].name = "other", "Cy"
    assert (agent.name, agent.instructions, agent.context["ids"]) == ("Ada", ["Be brief."], [])
    assert (agent.model.id, agent.team[0].name) == ("scripted", "Bo")
    assert (twin.name, twin.storage, twin.context["lock"]) == ("Eve", storage, lock)


def test_a_copy_goes_on_from_where_the_agent_was_without_changing_it():
    agent = shop()
    agent.run("tea", user_id="ann")
    agent.memory.add_user_memory(UserMemory("Likes tea."))
    twin = agent.deep_copy()
    assert (twin.run_response, twin.run("jam").content, len(twin.get_user_memories())) == (None, "tea, jam", 1)
    twin.memory.clear()
    assert (agent.run("bun").content, len(agent.get_user_memories())) == ("tea, bun", 1)
    for update in ({"session_id": "new"}, {"user_id": "bob"}):
        assert agent.deep_copy(update=update).run("egg").content == "egg"


def test_a_copy_cannot_use_the_agents_approval_a_second_time():
    agent = make(call("add", a=1, b=2), "Three", tools=[tool(requires_confirmation=True)(add)])
    paused = agent.run("Add")
    paused.tools[0].confirmed = True
    with pytest.raises(Conflict):
        agent.deep_copy().continue_run(paused)
    assert agent.continue_run(paused).content == "Three"


def test_memories_are_viewed_searched_and_cleared_within_their_tenant(memory_db):
    memory, acmes = Memory(db=memory_db), Memory(db=memory_db.for_tenant("acme"))
    acmes.add_user_memory(UserMemory("Acme's"), user_id="cy")
    memory.add_user_memory(UserMemory("Bob's"), user_id="bob")
    times = {"new": datetime(2026, 1, 1, tzinfo=UTC), "old": datetime(2020, 1, 1)}
    new, old = (memory.add_user_memory(UserMemory(name, last_updated=at), user_id="ann") for name, at in times.items())
    assert (sorted(memory.memories), list(memory.memories["ann"])) == (["ann", "bob"], [new, old])
    assert (memory.get_user_memory(old, "ann").memory, memory.get_user_memory(old, "bob")) == ("old", None)
    found = [memory.search_user_memories(limit=1, retrieval_method=how, user_id="ann") for how in (None, "first_n")]
    assert [each.memory for [each] in found] == ["new", "old"]
    with pytest.raises(TypeError):
        memory.memories["ann"][old] = UserMemory("lost")
    memory.clear()
    assert (memory.memories, memory.get_user_memories("ann"), list(acmes.memories)) == ({}, [], ["cy"])


def test_a_memory_shows_its_agents_runs_and_summaries_after_a_restart(storage):
    run = make("ok", {"summary": "Tea"}, storage=storage, enable_session_summaries=True).run("Hi", user_id="ann")
    memory, session_id = make(storage=storage, memory=Memory()).memory, run.session_id
    assert (list(memory.runs), memory.runs[session_id][-1].run_id) == ([session_id], run.run_id)
    assert memory.summaries == {"ann": {session_id: memory.get_session_summary(session_id, "ann")}}
    assert (memory.summaries["ann"][session_id].summary, memory.get_session_summary(session_id, "bob")) == ("Tea", None)


@pytest.mark.parametrize("stored", [False, True])
def test_clearing_memory_forgets_history_that_has_no_storage_and_keeps_the_state(stored, tmp_path):
    agent = shop(add_history_to_messages=True, storage=SqliteStorage("s", db_file=tmp_path / "db") if stored else None)
    agent.run("tea")
    agent.memory.clear()
    assert (agent.run("jam").content, "tea" in sent(agent).texts) == ("tea, jam", stored)


@pytest.mark.parametrize("ending", ["stop\nunread\n", ""])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_chat_in_the_terminal_goes_on_until_a_word_or_the_input_ends_it(monkeypatch, ending, awaited):
    agent, console = shop(), screen()
    monkeypatch.setattr("sys.stdin", io.StringIO(f"jam\n\nexit\n{ending}"))
    options = {"user": "[Ann]", "emoji": ":smile:", "exit_on": ["stop"], "session_id": "s", "console": console}
    asyncio.run(agent.acli_app("tea", **options)) if awaited else agent.cli_app("tea", **options)
    assert (agent.session_id, agent.session_state["cart"]) == ("s", ["tea", "jam", "exit"])
    assert in_order(console.file.getvalue(), "tea", "😄 [Ann]: ", "tea, jam")


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_or_a_stream_is_printed_afterwards(stream):
    answered, paused = screen(), screen()
    pprint_run_response(make("**Bold**").run("Hi", stream=stream), markdown=True, show_time=True, console=answered)
    assert in_order(answered.file.getvalue(), " Bold ", "Took ")
    agent = make(call("add", a=1, b=2), tools=[tool(requires_confirmation=True)(add)])
    pprint_run_response(agent.run("Hi", stream=stream), console=paused)
    assert "add(a=1, b=2) awaits approval" in paused.file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        lambda file: {"storage": SqliteStorage("sessions", db_file=file)},
        lambda file: {"storage": SqliteStorage("sessions", db_url=f"sqlite:///{file}", auto_upgrade_schema=True)},
        lambda file: {"storage": SqliteStorage("later", db_file=file)},
        lambda file: {"memory": Memory(db=SqliteMemoryDb(db_file=file)), "enable_user_memories": True},
    ],
)
def test_a_refused_sqlite_file_keeps_its_bytes_and_gets_no_side_files(options, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "agno.db")) as database:
        database.executescript(";".join(AGNOS_TABLES))
    before = file.read_bytes()
    with pytest.raises(ValueError, match=r"another layout .* Choose another table_name"):
        make(**options(file)).run("Hi")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])

    SqliteStorage("ours", db_file=file).create()
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


def test_a_refused_postgres_store_leaves_nothing_behind(request):
    engine = engine_in("postgres", request)
    with engine.begin() as connection:
        for statement in AGNOS_TABLES:
            connection.exec_driver_sql(statement)
    objects = sa.text("SELECT relname FROM pg_class UNION SELECT nspname FROM pg_namespace ORDER BY 1")
    with engine.connect() as connection:
        before = connection.scalars(objects).all()
    stores = [PostgresStorage(name, None, db_engine=engine, auto_upgrade_schema=True) for name in ("sessions", "later")]
    for store in (*stores, PostgresMemoryDb("memories", None, db_engine=engine)):
        with pytest.raises(ValueError, match="another layout"):
            store.create()
    with engine.connect() as connection:
        assert connection.scalars(objects).all() == before


@pytest.mark.parametrize(("place", "kind"), [("sqlite", SqliteStorage), ("postgres", PostgresStorage)])
def test_auto_upgrade_schema_adds_an_optional_column_to_a_table_of_ours(place, kind, request):
    engine = engine_in(place, request)
    make(storage=(old := kind("kept", db_engine=engine))).run("Hi", session_id="s")
    with engine.begin() as connection:
        for index in old.tables.sessions.indexes:
            index.drop(connection)
        connection.exec_driver_sql(f"ALTER TABLE {old.tables.sessions.fullname} DROP COLUMN leader_session_id")
    with pytest.raises(ValueError, match=r"lacks leader_session_id.* Pass auto_upgrade_schema=True"):
        kind("kept", db_engine=engine).create()
    assert kind("kept", db_engine=engine, auto_upgrade_schema=True).get_all_session_ids() == ["s"]
    assert len(sa.inspect(engine).get_indexes("kept", old.tables.sessions.schema)) == 2


def test_agnos_names_on_a_message_and_a_file_take_effect():
    agent = make("Fine", add_history_to_messages=True)
    aside = Message(role="user", content="Aside", add_to_agent_memory=False)
    agent.run(messages=[aside, Message(role="user", content="Kept")])
    agent.run("Again")
    assert [each.text for each in agent.model.requests[-1].messages] == ["Kept", "Fine", "Again"]
    assert aside.to_dict()["keep_in_history"] is False
    assert File(url="https://example.com/1", name="a.pdf").to_dict() == {
        "url": "https://example.com/1",
        "filename": "a.pdf",
    }


def test_a_program_may_have_its_own_attributes_of_the_names_that_we_added():
    agent = make("Fine", memory=(memory := Memory()))
    memory.memories = memory.summaries = memory.runs = 0
    agent.session_metrics = "mine"
    assert (agent.run("Hi").content, agent.session_metrics, agent.memory.runs) == ("Fine", "mine", 0)


@pytest.mark.parametrize("kind", [Agent, Memory])
def test_an_error_inside_a_subclasss_property_is_not_hidden(kind):
    class Labelled(kind):
        @property
        def label(self):
            return self.model.nickname

    with pytest.raises(AttributeError, match="nickname"):
        _ = Labelled().label
