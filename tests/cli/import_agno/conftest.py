import os
import re
from unittest.mock import patch

import pytest

from agent_core import Agent, Memory, SqliteMemoryDb, SqliteStorage
from agent_core.testing import ScriptedModel
from tests.cli.import_agno.old import Old


@pytest.fixture(autouse=True, scope="module")
def agno_reports_to_nobody():
    """These variables win over an agent's own parameters."""
    with patch.dict(os.environ, AGNO_TELEMETRY="false", AGNO_MONITOR="false"):
        yield


@pytest.fixture
def old(request, tmp_path):
    """On SQLite, unless the test gives "postgres" as its indirect parameter."""
    on_postgres = getattr(request, "param", "") == "postgres"
    made = Old(request.getfixturevalue("unmigrated_url") if on_postgres else str(tmp_path / "old.db"))
    yield made
    made.engine.dispose()


class New:
    """The stores of a ported program, in `new.db`."""

    def __init__(self, cli, old, path):
        self._cli, self._old = cli, old
        self.storage = SqliteStorage("chats", db_file=path)
        self.memory = Memory(db=SqliteMemoryDb("facts", db_file=path))

    def copy(self, *options):
        """Runs the import. Returns each table's four counts, and the lines about what it left."""
        ran = self._cli("import-agno", self._old.place, "new.db", *options)
        left = [line for line in ran.out.splitlines() if line.startswith("Left ")]
        assert ran.code == (3 if left else 0), ran.err
        rows = re.findall(r"^(\S+) .*?((?: +\d+){4})$", ran.out, re.MULTILINE)
        return {table: tuple(map(int, counts.split())) for table, counts in rows}, left

    def go_on(self, session_id, message="And now?"):
        """Runs an agent in the session, and returns the history that its model got."""
        model = ScriptedModel("New answer.")
        agent = Agent(model=model, storage=self.storage, add_history_to_messages=True, num_history_runs=9)
        agent.run(message, session_id=session_id)
        return model.requests[0].messages[:-1]

    def said(self, session_id):
        return [run.content for run in self.storage.runs(session_id)]

    def facts(self, user_id="ana"):
        return {each.memory_id: each.memory for each in self.memory.get_user_memories(user_id)}


@pytest.fixture
def new(cli, old, tmp_path):
    return New(cli, old, tmp_path / "new.db")
