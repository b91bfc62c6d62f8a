import re
import subprocess

import pytest

from agent_core import Agent, Price, RunStatus, tool
from agent_core.errors import ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers import Client
from agent_workers.testing import embedded
from agent_workers.transport.broker import Broker
from agent_workers.transport.counts import Counts, totals
from tests.operations.scraping import scrape
from tests.support.fleet import ROOT
from tests.support.services import free_port
from tests.support.waiting import wait_until


def add(a: int, b: int) -> int:
    return a + b


@pytest.fixture(params=["postgresql", "sqlite"])
def urls(request, redis_url, tmp_path):
    on_postgresql = request.param == "postgresql"
    database = request.getfixturevalue("postgres_url") if on_postgresql else f"sqlite:///{tmp_path}/ledger.db"
    return {"database_url": database, "redis_url": redis_url}


def test_runs_steps_retries_and_tokens_are_counted_as_the_ledger_has_them(urls, program):
    script = ModelProviderError("Busy.", 503), call("add", a=1, b=2), call("made_up"), "It is three."
    model = ScriptedModel(*script, price=Price(0.15, 0.6))
    adder = Agent(name="adder", model=model, tools=[add], retries=1, delay_between_retries=0)
    broken = Agent(name="broken", model=ScriptedModel(ModelProviderError("No.", 400)))
    asking = Agent(
        name="asking", model=ScriptedModel(call("add", a=1, b=2)), tools=[tool(requires_confirmation=True)(add)]
    )
    with embedded([adder, broken, asking], **urls) as client:
        runs = [client.submit(name, "One and two?", user_id="ann") for name in ("adder", "broken", "asking")]
        list(client.as_completed(runs, timeout=30))
        usage = runs[0].usage()["scripted"]
        seen = wait_until(lambda: (seen := scrape(**urls))("runs_total") == 3 and seen("live_workers") and seen)

    assert seen("runs_total", agent="adder", status="completed") == 1
    assert seen("runs_total", agent="adder", status="error") == 0
    assert seen("runs_total", agent="broken", status="error") == 1
    assert seen("unfinished_runs") == seen("unfinished_runs", agent="asking", status="paused") == 1
    assert seen("retries_total", agent="adder") == seen("steps_total", agent="adder", status="retried") == 1
    assert seen("tokens_total", agent="adder", direction="input") == usage.input_tokens > 0
    assert seen("tokens_total", agent="adder", direction="output") == usage.output_tokens > 0
    assert seen("cost_dollars_total") == seen("cost_dollars_total", agent="adder") == pytest.approx(usage.cost)
    assert seen("unpriced_requests_total") == seen("unpriced_requests_total", agent="asking") == 1
    assert seen("step_duration_seconds_count", agent="adder", kind="model") == 4
    assert seen("step_duration_seconds_bucket", agent="adder", name="add", le="640.0") == 1
    assert seen("step_duration_seconds_sum", agent="adder", name="add") > 0
    assert seen("live_workers") == seen("queue_workers", queue="agents") == 1
    assert not re.search(rf"made_up|\bann\b|{runs[0].run_id}", seen.text)

    subprocess.run([program("promtool"), "check", "metrics"], input=seen.text, text=True, check=True)
    files = "config/alerts.yml", "deploy/kubernetes/autoscaling.yaml", "docs/operations.md"
    used = {name for file in files for name in re.findall(r"(?<!:)\bagent_workers_\w+", (ROOT / file).read_text())}
    assert {name.removesuffix("_bucket") for name in used} == set(re.findall(r"# TYPE (\w+)", seen.text))


def test_a_backlog_shows_for_each_queue_and_every_tenant(urls):
    agents = [Agent(name=name, queue=name, model=ScriptedModel("Done.")) for name in ("busy", "idle")]
    with embedded(agents, **urls):
        pass
    for tenant in ("", "acme", "zenith"):
        with Client(**urls, tenant=tenant) as client:
            client.submit_many("busy", ["First", "Second"], session_id="one")

    seen = scrape(**urls)
    assert seen("queue_depth", queue="busy") == seen("open_steps", queue="busy", status="queued") == 3
    assert seen("unfinished_runs", agent="busy", status="pending") == 6
    assert seen("queue_depth", queue="idle") == seen("queue_oldest_age_seconds", queue="idle") == 0
    assert seen("queue_workers", queue="busy") == seen("live_workers") == 0
    assert 0 < seen("queue_oldest_age_seconds") < scrape(**urls)("queue_oldest_age_seconds", queue="busy")


def test_an_agent_without_telemetry_is_in_no_series(urls):
    def agent(name, **options):
        return Agent(name=name, queue=name, model=ScriptedModel(call("add", a=1, b=2), "3"), tools=[add], **options)

    with embedded([agent("private", telemetry=False), agent("public")], **urls) as client:
        for name in ("private", "public"):
            client.submit(name, "Add").result(timeout=30)
    with Client(**urls) as client:
        assert {client.submit(name, "Wait").status() for name in ("private", "public")} == {RunStatus.pending}

    seen = scrape(**urls)
    assert seen("runs_total") == seen("queue_depth") == seen("unfinished_runs") == 1  # stopping flushed the counts
    assert "private" not in seen.text


def test_a_name_that_a_caller_made_up_is_no_label(urls):
    with Client(**urls) as client:
        client.submit("anything-at-all", "No worker has registered yet")
    seen = scrape(**urls)
    assert seen("unfinished_runs", agent="", status="pending") == 1
    assert "anything" not in seen.text


def test_a_scrape_says_which_server_is_away_and_keeps_the_rest(redis_server, tmp_path):
    seen = scrape(database_url=f"postgresql://nobody@127.0.0.1:{free_port()}/none", redis_url=redis_server.url)
    assert (seen("server_up", server="database"), seen("server_up", server="redis")) == (0, 1)
    assert seen("live_workers") is None

    redis_server.stop()
    seen = scrape(database_url=f"sqlite:///{tmp_path}/ledger.db", redis_url=redis_server.url)
    assert (seen("server_up", server="database"), seen("server_up", server="redis")) == (1, 0)
    assert seen("live_workers") == 0


def test_counts_wait_out_an_outage_of_redis(redis_server):
    broker = Broker(redis_server.url, events_ttl=1)
    counts = Counts(broker)
    redis_server.stop()
    counts.add({("retries", "support"): 2})
    counts.flush()

    redis_server.start()
    counts.add({("retries", "support"): 1})
    counts.flush()
    counts.flush()
    assert totals(broker) == {("retries", "support"): 3}
