"""The page says why a step waits."""

import pytest
from starlette.testclient import TestClient

from agent_workers.client.request import RunRequest
from agent_workers.ledger import fleet
from agent_workers.ledger.tables import steps
from agent_workers.settings import Settings
from agent_workers.ui.app import create_app
from tests.ui.agents import MARKUP
from tests.ui.support import wait_for_words, words


def test_in_its_sessions_queue_behind_a_run_that_it_names(client, http):
    first, second = client.submit_many("holder", ["One", "Two"], session_id="s")
    page = http.get(f"/ui/runs/{second.run_id}")
    assert "an earlier run of this session is still going" in words(page)
    assert f'href="/ui/runs/{first.run_id}">See that run' in page.text
    assert "User Two" in words(page)


def test_for_a_backoff_whose_cause_it_shows(client, http):
    said = wait_for_words(http, client.submit("backer", "Go"), "broken Backing off after 1 failed attempt.")
    assert "The next is due in 59 min" in said or "The next is due in 1 h" in said
    assert f"OSError: {MARKUP} · backoff of 1 h" in said


def test_for_a_rate_limit(client, http):
    wait_for_words(http, client.submit("limited", "Go"), "scarce Waiting for room under its limit: a rate of 1/hour.")


class Stranded:
    """A run in a ledger of its own, which no worker reads."""

    def __init__(self, http):
        self.http, self.backend = http, http.app.state.backend
        self.run_id = self.backend.submit("support", RunRequest("Hi")).run_id

    def pretend_a_worker(self, queue="agents", agent="support", lease=600):
        fleet.join(self.backend.ledger, fleet.WorkerInfo(id="w", name="w", queues=[queue], agents=[agent]), lease)

    @property
    def page(self):
        return words(self.http.get(f"/ui/runs/{self.run_id}"))


@pytest.fixture
def stranded(tmp_path, redis_url):
    settings = Settings(_env_file=None, database_url=f"sqlite:///{tmp_path}/ledger.db", redis_url=redis_url)
    with TestClient(create_app(settings), "http://127.0.0.1", client=("127.0.0.1", 1)) as http:
        yield Stranded(http)


@pytest.mark.parametrize(
    ("worker", "reason"),
    [
        ({"lease": -1}, "No live worker serves queue “agents”. Start one with --queues agents."),
        ({"queue": "gpu"}, "No live worker serves queue “agents”."),
        ({"agent": "billing"}, "No live worker on queue “agents” has the agent “support”."),
        ({}, "Waiting for a free slot in queue “agents”, which has 1 live worker."),
    ],
)
def test_for_a_worker(stranded, worker, reason):
    stranded.pretend_a_worker(**worker)
    assert reason in stranded.page


def test_for_redis(stranded, redis_server):
    stranded.pretend_a_worker()
    redis_server.stop()
    assert "Redis, which carries steps to workers, can't be reached" in stranded.page


def test_for_an_expired_lease_to_be_reclaimed(stranded):
    with stranded.backend.ledger.connect() as connection:
        connection.execute(steps.update().values(status="running", worker="w9", attempt=1, started_at=1, due=2))
    assert "Worker w9 has fallen silent" in stranded.page
    assert "No live worker serves" in stranded.page
