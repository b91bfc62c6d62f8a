"""Sources that are odd, damaged or wrongly named, and that none of them is ever written."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from agent_core.storage import foreign
from agent_core.storage.location import Location
from agent_workers.ledger.database import Ledger
from tests.cli.import_agno.old import Old

on_both = pytest.mark.parametrize("old", ["sqlite", "postgres"], indirect=True)
on_postgres = pytest.mark.parametrize("old", ["postgres"], indirect=True)


@pytest.fixture(scope="module")
def _two_of_each(tmp_path_factory):
    old = Old(str(tmp_path_factory.mktemp("agno") / "old.db"))
    for name in ("first", "second"):
        old.chat(name, "One.")
        old.remember(name, "A fact.")
    return old.contents()


@pytest.fixture
def filled(old, _two_of_each):
    Path(old.place).write_bytes(_two_of_each)
    return old


@on_both
def test_the_database_itself_refuses_writes_to_a_source(old):
    old.chat("s1", "One.")
    engine = Location(old.place).for_reading()
    for _ in range(2):  # the second time, the connection comes from the pool
        with engine.connect() as connection, pytest.raises(sa.exc.DBAPIError, match=r"read-?only"):
            connection.exec_driver_sql(f"DELETE FROM {'' if old.is_sqlite else 'ai.'}chats")
    engine.dispose()


@on_postgres
def test_a_role_that_may_only_select_is_enough_and_a_forbidden_table_is_named(old, cli, new):
    old.chat("s1", "One.")
    old.remember("m1", "Likes tea.")
    url = sa.make_url(old.place)
    role = f"reader_{url.database}"
    old.sql(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA ai TO {role}; GRANT SELECT ON facts TO {role}")
    url = url.set(drivername="postgresql+psycopg2", username=role, password="hunter2", query={"password": "hunter2"})
    ran = cli("import-agno", url.render_as_string(hide_password=False), "new.db")
    assert "Left the table chats: It can't be read: permission denied" in ran.out
    assert "hunter2" not in ran.out + ran.err
    assert (ran.code, new.facts()) == (3, {"m1": "Likes tea."})


def test_rows_that_are_still_in_the_write_ahead_log_are_read_and_stay_there(old, new):
    old.chat("s1", "One.")
    with closing(sqlite3.connect(old.place)) as running:
        running.executescript("PRAGMA journal_mode = WAL; SELECT * FROM chats")
        old.chat("s1", "Two.")
        files = [Path(old.place), Path(f"{old.place}-wal")]
        before = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        new.copy()
        assert [(path.stat().st_size, path.stat().st_mtime_ns) for path in files] == before
    assert new.said("s1") == ["Re: One.", "Re: Two."]


@on_both
def test_rows_are_read_a_page_at_a_time_and_agno_can_write_meanwhile(old, monkeypatch):
    monkeypatch.setattr(foreign, "_PAGE", 2)
    for memory_id in "edcba":
        old.remember(memory_id, "A fact.")
    with closing(foreign.ForeignDatabase(Location(old.place), None if old.is_sqlite else "ai")) as source:
        keys = source.keys(*source.tables(), "id", "created_at")
        assert next(keys) == "e"
        old.sql("UPDATE facts SET user_id = 'bo'")
        assert "".join(keys) == "dcba"


def test_a_path_with_the_characters_of_a_url(old, new, cli):
    old.chat("s1", "One.")
    odd = Path(old.place).rename("my 100% data?mode=rw#1.db")
    assert cli("import-agno", odd, "sqlite:///new.db").code == 0
    assert new.said("s1") == ["Re: One."]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("missing/agno.db new.db", 1, "There is no file missing/agno.db."),
        ("sqlite:///missing.db new.db", 1, "There is no file missing.db."),
        ("notes.txt new.db", 1, "The database at notes.txt can't be used: file is not a database"),
        ("empty.db new.db", 1, "no tables of Agno's sessions or memories in empty.db"),
        ("old.db notes.txt", 1, "The database at notes.txt can't be used"),
        ("old.db", 1, "Name a DESTINATION, or set AGENT_WORKERS_DATABASE_URL"),
        ("old.db ./old.db --table chats=other", 2, "old.db itself, which is never written"),
        ("old.db link.db", 2, "old.db itself, which is never written"),
        ("old.db second.db --table chats=other", 2, "second.db is a file of Agno's too"),
        (". new.db", 1, ". is a folder, not a SQLite file."),
        ("old.db new.db --table chat", 2, "no table 'chat' in old.db, only chats, facts"),
        ("old.db new.db --table chats=", 2, "The new name of a table must be"),
        ("old.db new.db --table chats=x --table facts=x", 2, "can't share the table 'x'"),
        ("old.db new.db --schema ai", 2, "--schema is for PostgreSQL"),
        ("old.db --to-schema ours", 2, "--to-schema needs a DESTINATION"),
        ("old.db sqlite://", 2, "needs a file's name"),
        ("mysql://app:hunter2@127.0.0.1/agno new.db", 2, "SQLite or PostgreSQL, not mysql"),
        ("postgresql://app:x@hunter2@127.0.0.1/agno new.db", 2, "written as %40"),
        ("old.db postgresql:/app:hunter2@127.0.0.1/agno", 2, "The URL can't be read"),
    ],
)
def test_a_mistake_is_named_and_no_file_is_made_or_changed(filled, cli, tmp_path, arguments, code, cause):
    Path("notes.txt").write_text("Not a database, but long enough for a header.")
    Path("empty.db").touch()
    Path("second.db").write_bytes(filled.contents())
    Path("link.db").symlink_to("old.db")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = cli("import-agno", *arguments.split())
    assert (ran.code, cause in ran.mistake, "hunter2" in ran.err) == (code, True, False), ran.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@on_postgres
def test_agnos_own_tables_are_never_the_destination(old, cli):
    old.chat("s1", "One.")
    old.remember("m1", "Likes tea.")
    before = old.contents()
    assert "--to-schema" in cli("import-agno", old.place, old.place).mistake
    assert "of 'facts'" in cli("import-agno", old.place, old.place, "--table=chats=ours", "--table=facts").mistake
    assert "pass --schema" in cli("import-agno", old.place, "new.db", "--schema", "public").mistake
    mistake = cli("import-agno", old.place.replace("postgres@", "nobody:hunter2@"), "new.db").mistake
    assert "nobody:***@" in mistake and "hunter2" not in mistake
    assert old.contents() == before


def test_a_missing_driver_gives_the_command_that_installs_it(cli, monkeypatch, unmigrated_url):
    monkeypatch.setitem(sys.modules, "agent_core.support.postgres", None)
    assert "pip install '.[postgres]'" in cli("import-agno", unmigrated_url, "new.db").mistake


def test_tables_of_agno_2_are_named_and_other_tables_ignored(old, new):
    old.chat("s1", "One.")
    old.sql("CREATE TABLE agno_sessions (session_id, session_type, user_id, session_data, runs, created_at)")
    old.sql("CREATE TABLE agno_memories (memory_id, memory, input, user_id, topics, updated_at)")
    old.sql("CREATE TABLE orders (id, user_id)")
    counts, left = new.copy()
    assert list(counts) == ["agno_memories", "agno_sessions", "chats"]
    assert ["written by Agno 2" in line for line in left] == [True, True]


@pytest.mark.parametrize(
    ("table", "column", "value", "cause"),
    [
        ("chats", "memory", '{"runs": [', "It can't be read: memory: "),
        ("chats", "memory", '{"runs": 7}', "memory.runs"),
        ("chats", "memory", "[" * 100_000, "nested too deeply"),
        ("chats", "session_data", '{"session_state": {"a": %s}}' % ("[" * 300 + "]" * 300), "It can't be read"),
        ("chats", "session_data", b"\xff\xfe", "session_data"),
        ("chats", "created_at", "yesterday", "created_at"),
        ("chats", "session_id", "\x1b[2J[red]x\x00", r"'\x1b[2J[red]x\x00' of chats: Its id must be 1 to 255"),
        ("chats", "user_id", "u" * 256, "Its user's id must be"),
        ("facts", "memory", "open('ran', 'w')", "neither JSON nor a plain Python dict"),
        ("facts", "memory", "[" * 100_000, "neither JSON nor a plain Python dict"),
        ("facts", "memory", "-" * 100_000 + "1", "It is "),
        ("facts", "memory", repr({"memory": "x" * 1_000_000}), "longer than 1,000,000 characters"),
        ("facts", "memory", "{'topics': []}", "memory: Field required"),
        ("facts", "memory", None, "neither JSON"),
        ("facts", "updated_at", "\x1b[2J", r"\x1b[2J"),
    ],
    ids=lambda value: ascii(value)[1:20],
)
def test_a_bad_row_is_named_and_stops_no_other(filled, new, table, column, value, cause):
    filled.sql(f"UPDATE {table} SET {column} = :value WHERE rowid = 1", value=value)
    counts, [left] = new.copy()
    assert cause in left and "\x1b" not in left
    assert counts[table] == (1, 0, 0, 1)
    assert (new.storage.get_all_session_ids() if table == "chats" else list(new.facts())) == ["second"]
    assert not Path("ran").exists()


def test_a_bad_run_or_value_is_named_and_the_rest_of_its_session_arrives(old, new):
    old.agent(session_state={"score": float("nan"), "level": 2}).run("One.", session_id="s1")
    old.chat("s1", "Two.", "Three.")
    with old.editing_runs("s1") as runs:
        runs[1]["messages"][-1].pop("role")
        runs.append("no run")
    score, two, last = new.copy()[1]
    assert score.startswith("Left session_state['score'] in session 's1'")
    assert two.startswith(f"Left run {runs[1]['run_id']!r}") and "role: Field required" in two
    assert "valid dictionary" in last
    assert [each.text for each in new.go_on("s1")] == ["One.", "Re: One.", "Three.", "Re: Three."]
    assert new.storage.head("s1").state["level"] == 2


def test_characters_that_postgresql_refuses_reach_it_from_sqlite(old, cli, postgres_url):
    old.agent(session_state={"raw": "a\0\ud83d"}, session_name="n\0").run("a\0b\ud83d", session_id="s1")
    old.remember("m1", "a\0b")
    os.environ["AGENT_WORKERS_DATABASE_URL"] = postgres_url
    assert cli("import-agno", old.place).code == 0
    with closing(Ledger(postgres_url)) as ledger:
        assert ledger.sessions.runs("s1")[0].content == "Re: a\ufffdb\ufffd"
        assert ledger.sessions.head("s1").state["raw"] == "a\0\ud83d"
        assert ledger.memories.read("ana")[0].memory == "a\ufffdb"
