"""What every session store and memory store must do."""

import pytest
import sqlalchemy as sa

from agent_core import Image, Memory, UserMemory
from agent_core.storage.session import SessionUpdate
from agent_core.values.memory_edits import MemoryEdit
from agent_core.values.request import StateChanges
from agent_core.values.response import RunResponse, RunStatus
from tests.scenarios.scripts import make, sent, transfer

in_sql = pytest.mark.parametrize("storage", ["sqlite", "postgres"], indirect=True)


def update(run_id, *, revision=1, status=RunStatus.completed, **state):
    unset = ("snapshot", "leader_session_id", "user_data", "extra_data", "session_name", "team_data", "summary")
    run = RunResponse(run_id=run_id, session_id="s", status=status)
    changes = StateChanges(values=state)
    return SessionUpdate(run=run, revision=revision, agent_data={}, changes=changes, **dict.fromkeys(unset))


def rows(storage):
    with storage.database.reading() as connection:
        tables = (storage.tables.sessions, storage.tables.runs, storage.tables.media)
        return [connection.scalar(sa.select(sa.func.count()).select_from(table)) for table in tables]


def test_sessions_are_listed_latest_first_and_only_to_their_user(storage):
    agent = make(storage=storage)
    for user, session in [("ann", "a1"), ("ann", "a2"), ("bob", "b1"), ("ann", "a1")]:
        agent.run("Hi", user_id=user, session_id=session)
    assert storage.get_all_session_ids() == ["a1", "b1", "a2"]
    assert [len(session.memory["runs"]) for session in storage.get_all_sessions("ann")] == [2, 1]
    assert (storage.read("a1", "bob"), storage.read("unknown"), storage.read("a1", "ann").user_id) == (
        None,
        None,
        "ann",
    )


def test_deleting_a_session_takes_its_members_sessions_with_it(storage):
    member = make(name="Bo", add_history_to_messages=True)
    leader = make(transfer("bo"), "ok", team=[member], storage=storage, session_id="s")
    leader.run("Hi")
    assert storage.get_all_session_ids() == ["s"]
    storage.delete_session("s")
    assert storage.read("s") is None
    leader.run("Hi")
    assert sent(member).roles == ["user"]


def test_the_later_revision_of_a_run_wins_and_is_applied_once(storage):
    storage.save(update("first", revision=2, status=RunStatus.paused, n=1))
    storage.save(update("first", revision=5, n=2))
    storage.save(update("second", n=3))
    storage.save(update("first", revision=5, n=2))
    storage.save(update("first", revision=2, status=RunStatus.paused, n=1))
    assert [(run.run_id, run.status) for run in storage.runs("s")] == [("first", "COMPLETED"), ("second", "COMPLETED")]
    assert storage.head("s").state == {"n": 3}


def test_tenants_see_nothing_of_each_others_sessions(storage):
    acme, globex = storage.for_tenant("acme"), storage.for_tenant("globex")
    acme.save(update("run", owner="acme"))
    assert (globex.read("s"), globex.get_all_session_ids(), storage.runs("s")) == (None, [], [])
    globex.save(update("run", owner="globex"))
    globex.delete_session("s")
    assert (acme.read("s").state, len(acme.runs("s"))) == ({"owner": "acme"}, 1)


@in_sql
def test_media_are_stored_once_however_often_history_repeats_them(storage):
    agent, photo = make(storage=storage, session_id="s", add_history_to_messages=True), bytes(range(256)) * 400
    for _ in range(3):
        agent.run("Look", images=[Image(content=photo)])
    assert sent(agent).messages[0].images[0].content == photo
    assert rows(storage) == [1, 3, 1]
    with storage.database.reading() as connection:
        assert max(map(len, connection.scalars(sa.select(storage.tables.runs.c.response)))) < len(photo) / 10
    storage.delete_session("s")
    assert rows(storage) == [0, 0, 0]


@in_sql
def test_data_that_is_not_json_is_refused_by_name(storage):
    with pytest.raises(TypeError, match=r"extra_data\['seen'\]"):
        make(storage=storage, extra_data={"seen": {1}}).run("Hi")


@in_sql
def test_a_table_of_another_layout_is_refused_and_left_untouched(storage):
    engine, schema = storage.database.engine, storage.database.metadata.schema
    theirs = sa.Table("kept", sa.MetaData(schema=schema), sa.Column("session_id", sa.Text))
    with engine.begin() as connection:
        if schema:
            connection.execute(sa.schema.CreateSchema(schema))
        theirs.create(connection)
        connection.execute(theirs.insert().values(session_id="old"))
    agent = make(storage=storage)
    with pytest.raises(ValueError, match="kept' exists with another layout"):
        agent.run("Hi")
    with engine.connect() as connection:
        assert connection.execute(theirs.select()).all() == [("old",)]
    assert (sa.inspect(engine).get_table_names(schema), agent.model.requests) == (["kept"], [])


def work_of_reading_history(storage):
    """SQLite's count of instructions, or PostgreSQL's of the rows that it looked at."""
    engine, statements = storage.database.engine, []

    def note(connection, cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    def looked_at(plan):
        return plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0) + sum(map(looked_at, plan.get("Plans", ())))

    sa.event.listen(engine, "before_cursor_execute", note)
    assert len(storage.runs("s", history=3)) == 3
    sa.event.remove(engine, "before_cursor_execute", note)
    [(statement, parameters)] = statements
    with engine.connect() as connection:
        if engine.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")
            [explained] = connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters).scalar()
            return looked_at(explained["Plan"])
        ticks, sqlite = [], connection.connection.dbapi_connection
        sqlite.set_progress_handler(lambda: ticks.append(None), 1)
        connection.exec_driver_sql(statement, parameters).all()
        sqlite.set_progress_handler(None, 1)
        return len(ticks)


@in_sql
def test_reading_three_runs_is_no_more_work_among_a_thousand_than_among_ten(storage):
    def grow(numbers):
        run = {"tenant": "", "session_id": "s", "status": "COMPLETED", "revision": 1, "response": "{}"}
        with storage.database.writing() as connection:
            connection.execute(storage.tables.runs.insert(), [run | {"run_id": str(number)} for number in numbers])
        return work_of_reading_history(storage)

    among_ten = grow(range(10))
    assert 0 < grow(range(10, 1000)) <= among_ten


def test_memories_are_added_replaced_and_deleted_for_one_user(memory_db):
    memory = Memory(db=memory_db)
    tea, cat = (memory.add_user_memory(UserMemory(fact), user_id="ann") for fact in ("Tea", "Cat"))
    memory.replace_user_memory(tea, UserMemory(memory="Coffee", topics=["food"]), user_id="ann")
    memory.replace_user_memory(cat, UserMemory(memory="Dog"), user_id="bob")
    memory.delete_user_memory(cat, user_id="bob")
    kept = memory.get_user_memories("ann")
    assert [(each.memory_id, each.memory, each.topics) for each in kept] == [
        (tea, "Coffee", ["food"]),
        (cat, "Cat", None),
    ]
    memory.delete_user_memory(tea, user_id="ann")
    assert (memory.get_user_memories("ann"), memory.get_user_memories("bob")) == (kept[1:], [])


def test_edits_applied_twice_add_one_memory_for_one_tenant(memory_db):
    edits = [MemoryEdit(memory_id="tea", memory=UserMemory(memory="Tea", memory_id="tea"))]
    acme = memory_db.for_tenant("acme")
    acme.apply("ann", edits)
    acme.apply("ann", edits)
    assert (len(acme.read("ann")), memory_db.read("ann")) == (1, [])
