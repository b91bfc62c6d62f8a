"""What any release has stored opens whole in this one."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from agent_core import RunResponse
from agent_workers.ledger.database import Ledger
from agent_workers.testing import embedded
from tests.release import agents
from tests.release.record import own_storage
from tests.release.restore import LEDGERS, restored
from tests.support.waiting import wait_until

RECEIPT = "Refunded order 7 in EUR\n"


@pytest.fixture(params=LEDGERS, ids=lambda path: path.stem)
def url(request, tmp_path):
    return restored(request.param, request, tmp_path)


def test_its_runs_can_be_read_and_finished_on_workers(url, prompt_sweeper):
    agents.may_finish.set()
    offered = agents.on_workers()
    with embedded(offered, database_url=url) as client:
        [finished] = client.list(tag="kept")
        assert (finished.message, finished.metadata, finished.result().content) == ("I like tea", {"page": 1}, "Noted")
        assert [[run.run_id for run in client.list(text=text)] for text in ("LIKE TEA", "noted")] == [
            [finished.run_id]
        ] * 2
        assert [event.event for event in finished.events()][-1] == "RunCompleted"

        client.submit("chat", "And now?", session_id="chat", user_id="ann").result(60)
        system, asked, answered, _ = offered[0].model.requests[0].messages
        assert "Likes tea" in system.text
        assert "About tea" in system.text
        assert (asked.images, answered.text) == ([agents.PICTURE], "Noted")

        paused = client.get("paused")
        [waiting] = paused.result().tools_requiring_confirmation
        waiting.confirmed = True
        assert paused.resume([waiting]).result(60).content == RECEIPT

        running = client.get("running")
        assert running.result(60).content == "Shipped tea"
        assert [(step.name, step.attempt) for step in running.steps() if step.kind == "tool"] == [
            ("pack", 1),
            ("ship", 2),
        ]

        runs = client.list()
        wait_until(lambda: sum(row.runs for row in client.usage()) == len(runs), 60, "the sweeper to read the journal")
        used = [each for run in runs for each in run.usage().values()]
        assert sum(row.input_tokens for row in client.usage()) == sum(each.input_tokens for each in used)


def test_a_run_that_paused_in_one_process_can_be_continued(url):
    storage = own_storage(url)
    paused = RunResponse.from_dict(storage.read("local").memory["runs"][0])
    paused.tools_requiring_confirmation[0].confirmed = True
    assert agents.refunds(storage=storage).continue_run(paused).content == RECEIPT


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
def test_migrating_it_gives_the_schema_of_a_new_ledger(url, request, tmp_path):
    """This fails if a migration is edited after its release."""

    def schema(url):
        with closing(Ledger(url)) as ledger:
            ledger.migrate()
            with ledger.connect() as connection:
                found = sa.MetaData()
                found.reflect(connection, only=lambda name, _: name.startswith("aw_") and not is_a_store(name))
        columns = {
            (table.name, each.name, str(each.type), each.nullable)
            for table in found.tables.values()
            for each in table.c
        }
        return columns | {index.name for table in found.tables.values() for index in table.indexes}

    def is_a_store(name):  # it makes its tables when it is first used
        return name.startswith(("aw_sessions", "aw_memories"))

    new = f"sqlite:///{tmp_path}/new.db" if url.startswith("sqlite") else request.getfixturevalue("postgres_url")
    assert schema(url) == schema(new)
