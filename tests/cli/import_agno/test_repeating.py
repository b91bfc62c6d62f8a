"""Importing again never doubles, overwrites or revives anything."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from shutil import copyfile

import pytest

from agent_core import UserMemory
from agent_workers.cli import main
from tests.cli.import_agno.old import Old


def test_what_only_agno_has_changed_is_brought_up_to_date(old, new):
    old.chat("s1", "One.")
    old.chat("still", "Hi.")
    old.remember("m1", "Lives in Porto.")
    new.copy()
    assert new.copy() == ({"chats": (0, 0, 2, 0), "facts": (0, 0, 1, 0)}, [])

    old.chat("s1", "Two.")
    old.remember("m1", "Lives in Braga.")
    old.remember("m2", "Likes tea.")
    assert new.copy() == ({"chats": (0, 1, 1, 0), "facts": (1, 1, 0, 0)}, [])
    assert new.said("s1") == ["Re: One.", "Re: Two."]
    assert new.facts() == {"m1": "Lives in Braga.", "m2": "Likes tea."}


@pytest.mark.parametrize("agno_goes_on", [False, True])
def test_what_was_changed_or_deleted_here_stays_so(old, new, agno_goes_on):
    for name in ("edited", "deleted"):
        old.chat(name, "One.")
        old.remember(name, "Old.")
    new.copy()
    new.go_on("edited")
    new.storage.delete_session("deleted")
    new.memory.replace_user_memory("edited", UserMemory("New."), "ana")
    new.memory.delete_user_memory("deleted", "ana")
    for name in ("edited", "deleted") if agno_goes_on else ():
        old.chat(name, "Two.")
        old.remember(name, "Also new.")

    counts, left = new.copy()
    assert counts["chats"] == counts["facts"] == ((0, 0, 0, 2) if agno_goes_on else (0, 0, 1, 1))
    assert sum("changed on both sides" in line for line in left) == 2 * agno_goes_on
    assert (new.said("edited"), new.storage.read("deleted")) == (["Re: One.", "New answer."], None)
    assert new.facts() == {"edited": "New."}
    with closing(sqlite3.connect("new.db")) as database:
        assert not any("deleted" in line for line in database.iterdump())


def test_a_session_or_a_memory_that_began_here_is_not_touched(old, new):
    old.chat("s1", "One.")
    old.remember("m1", "Old.")
    new.go_on("s1")
    new.memory.add_user_memory(UserMemory("New.", memory_id="m1"), "ana")
    assert [line.partition(": ")[2] for line in new.copy()[1]] == [
        "The destination has one of its own with this id."
    ] * 2
    assert (new.said("s1"), new.facts()) == (["New answer."], {"m1": "New."})


def test_an_older_backup_or_a_row_that_lost_runs_takes_nothing_back(old, new):
    old.chat("s1", "One.")
    old.remember("m1", "Porto.")
    old.sql("UPDATE facts SET updated_at = '2020-01-01 00:00:00'")
    copyfile(old.place, "backup.db")
    old.chat("s1", "Two.")
    old.remember("m1", "Braga.")
    new.copy()
    copyfile("backup.db", old.place)
    old.chat("s1", "Another two.")

    session, memory = new.copy()[1]
    assert "lacks runs that were copied earlier" in session and "A later version" in memory
    assert (new.said("s1"), new.facts()) == (["Re: One.", "Re: Two."], {"m1": "Braga."})


def test_one_id_in_two_tables_is_never_mixed_and_a_dry_run_foresees_it(old, new, tmp_path):
    old.chat("s1", "To the shop.")
    old.chat("s1", "To support.", table="support")
    merging = ("--table", "chats", "--table", "support=chats")
    foreseen = new.copy(*merging, "--dry-run")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.db"]
    assert new.copy(*merging) == foreseen
    assert foreseen[1] == ["Left session 's1' of support: Another row with this id was copied already."]
    assert new.copy(*merging)[1] == foreseen[1]
    assert new.said("s1") == ["Re: To the shop."]

    old.chat("s1", "More.")
    assert new.copy("--dry-run") == ({"chats": (0, 1, 0, 0), "support": (1, 0, 0, 0)}, [])
    assert new.said("s1") == ["Re: To the shop."]


@pytest.mark.parametrize("old", ["postgres"], indirect=True)
def test_a_dry_run_does_not_migrate_the_ledger(old, cli):
    old.chat("s1", "One.")
    os.environ["AGENT_WORKERS_DATABASE_URL"] = old.place
    assert cli("import-agno", old.place, "--dry-run").out.split()[-5:] == ["aw_sessions", "1", "0", "0", "0"]
    assert old.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


def test_after_a_failure_half_way_through_a_session_it_goes_on_with_that_session(old, new, cli):
    old.chat("a", "One.")
    old.chat("b", "One.", "Fatal.")
    new.storage.create()
    destination = Old(str(Path("new.db").absolute()))
    destination.sql("""
        CREATE TRIGGER fails BEFORE INSERT ON chats_runs WHEN new.response LIKE '%Fatal%'
        BEGIN SELECT RAISE(ABORT, 'disk is full'); END
    """)
    assert cli("import-agno", old.place, "new.db").err.endswith("new.db can't be used: disk is full\n")
    assert (new.storage.get_all_session_ids(), new.said("b")) == (["a"], [])

    destination.sql("DROP TRIGGER fails")
    assert new.copy() == ({"chats": (1, 0, 1, 0)}, [])
    assert new.said("b") == ["Re: One.", "Re: Fatal."]


@pytest.mark.parametrize("old", ["postgres"], indirect=True)
def test_two_imports_at_once_copy_each_run_once(old):
    def run(_):
        with pytest.raises(SystemExit) as ending:
            main(["import-agno", old.place, old.place, "--to-schema", "ours"])
        return ending.value.code

    for message, runs in (("One.", 3), ("Two.", 6)):
        for session_id in "abc":
            old.chat(session_id, message)
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(run, range(2))) == [0, 0]
        assert old.sql("SELECT count(*) FROM ours.chats_runs") == [(runs,)]
