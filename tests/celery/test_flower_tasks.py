"""The names and states of tasks in real Flower: for our own app, and for a user's on prefork with LOCAL_HANDOFF."""

import psycopg
import pytest

from agent_workers import Client
from tests.celery.support import PATIENCE, producer_on
from tests.celery.watched import watched
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", params=["agent_workers", "shop"])
def fleet(request, tmp_path_factory, postgres):
    with watched(postgres, tmp_path_factory.mktemp("fleet"), request.param) as fleet:
        urls = {"database_url": fleet.database_url, "redis_url": fleet.redis_url}
        fleet.acme = fleet.enter_context(Client(**urls, tenant="acme"))
        fleet.acme.set_limits(max_running=1)
        fleet.serve("one", "agents,cap")
        yield fleet


NAMES = {
    "plain": ["model SUCCESS"],
    "boss": ["model SUCCESS", "member.helper.model SUCCESS", "member.helper SUCCESS", "model FAILURE"],
    "unready": ["prepare FAILURE"],
    "retrier": ["model SUCCESS", "tool.flaky RETRY", "tool.flaky SUCCESS", "model SUCCESS"],
    "unsaved": ["model SUCCESS", "persist FAILURE", "persist FAILURE"],
    "sleeper": [
        *("model SUCCESS", "tool.nap SUSPENDED", "sleep SUCCESS"),
        *("prepare SUCCESS", "tool.nap SUCCESS", "model SUCCESS"),
    ],
    "reader": [*["model SUCCESS", "tool.page SUCCESS"] * 2, "model SKIPPED", "compact SUCCESS", "model SUCCESS"],
}


@pytest.mark.parametrize("agent", NAMES)
def test_each_step_shows_under_its_own_name_and_follows_the_one_before(fleet, agent):
    expected = [f"{agent}.{each}" for each in NAMES[agent]]
    tasks = fleet.expect(fleet.client.submit(agent, "Hi"), *expected)
    assert [f"{task['name']} {task['state']}" for task in tasks] == expected
    assert {task["parent_id"] for task in tasks} <= {None, *(task["uuid"] for task in tasks)}


def test_what_follows_a_childs_report_is_named_for_itself(fleet):
    entry = ("flow.prepare SUCCESS", "flow.tool.flow SUSPENDED", "plain.model SUCCESS", "flow.child SUCCESS")
    fleet.expect(fleet.client.submit("flow", "Hi"), *entry, "flow.prepare SUCCESS", "flow.tool.flow SUCCESS")


def test_what_follows_a_resume_or_a_retry_is_named_for_itself(fleet):
    run = fleet.client.submit("asker", "Hi")
    [asked] = run.result(PATIENCE).tools_requiring_confirmation
    asked.confirmed = True
    run.resume([asked])
    fleet.expect(run, *(f"asker.{name} SUCCESS" for name in ("model", "resume", "tool.page", "model")))

    run = fleet.client.submit("boss", "Hi")
    fleet.first(run, "FAILURE")
    wait_until(lambda: run.status() == "ERROR", PATIENCE)
    run.retry()
    fleet.expect(run, *(f"boss.{each}" for each in [*NAMES["boss"], "retry SUCCESS", "model FAILURE"]))


def test_a_tool_shows_as_started_while_it_runs_and_revoking_it_cancels_the_run(fleet):
    run = fleet.hold()
    task = fleet.expect(run, "holder.model SUCCESS", "holder.tool.hold STARTED")[-1]
    fleet.flower.post(f"/api/task/revoke/{task['uuid']}").raise_for_status()
    assert fleet.first(run, "REVOKED")["name"] == "holder.tool.hold"
    assert run.status() == "CANCELLED"


def test_a_cancelled_runs_tool_is_interrupted(fleet):
    (run := fleet.hold()).cancel()
    task = fleet.first(run, "INTERRUPTED")
    assert task["name"] == "holder.tool.hold" and "cancelled" in task["result"]


def test_a_step_that_is_sent_back_to_its_gate_is_skipped(fleet):
    run = fleet.client.submit("limited", "Hi")
    task = fleet.first(run, "SKIPPED")
    assert task["name"] == "limited.tool.page" and "rate limit" in task["result"]
    run.cancel()


def test_a_request_that_a_message_supersedes_is_skipped(fleet):
    (shut := fleet.folder / "shut").touch()  # so that no worker claims the request before the message has come
    run = fleet.client.submit("steered", "Hi")
    fleet.expect(run, "steered.prepare SUCCESS")
    run.send("hush")
    shut.unlink()
    fleet.expect(run, "steered.prepare SUCCESS", "steered.model SKIPPED", "steered.model SUCCESS")
    assert "superseded" in fleet.first(run, "SKIPPED")["result"]


def test_a_stale_message_is_skipped_and_counts_as_neither_success_nor_failure(fleet):
    with producer_on(fleet.redis_url) as app:
        sent = app.send_task("agent_workers.tool", ["gone"], queue="agents", shadow="stale.tool.refund")
    sent.run_id = sent.id
    [task] = fleet.expect(sent, "stale.tool.refund SKIPPED")
    assert "another task has the step" in task["result"]
    counted = [line for line in fleet.flower.get("/metrics").text.splitlines() if "stale.tool.refund" in line]
    assert [line for line in counted if "task-skipped" in line]
    assert [line for line in counted if "succeeded" in line or "failed" in line or "runtime" in line] == []


def test_a_step_over_its_tenants_limit_is_skipped(fleet):
    run = fleet.acme.submit("capped", "Hi")
    task = fleet.first(run, "SKIPPED")
    assert task["name"] == "capped.tool.hold" and "max_running" in task["result"]
    run.cancel()


def test_steps_that_a_newly_deployed_worker_passes_up_are_skipped(fleet):
    runs = {agent: fleet.client.submit(agent, "Hi") for agent in ("changed", "removed")}
    runs["format"] = fleet.client.submit("changed", "Hi")
    fleet.expect(runs["format"], "changed.model SUCCESS")
    with psycopg.connect(fleet.database_url) as database:
        database.execute("update aw_runs set format = 99 where run_id = %s", [runs["format"].run_id])
    fleet.env["DEPLOYED"] = "1"
    fleet.serve("deployed", "deployed")
    del fleet.env["DEPLOYED"]
    for case, why in {"changed": "options have changed", "removed": "has its agent", "format": "can read"}.items():
        task = fleet.first(runs[case], "SKIPPED")
        assert task["name"].endswith(".tool.page") and why in task["result"]
    runs["removed"].cancel()


def test_a_step_whose_process_dies_is_to_be_tried_again(fleet):
    fleet.serve("mortal", "mortal", "prefork")
    run = fleet.client.submit("killer", "Hi")
    assert "was lost" in fleet.expect(run, "killer.model SUCCESS", "killer.tool.die RETRY")[-1]["exception"]
    run.cancel()


@pytest.mark.parametrize("pool", ["threads", "prefork", "solo"])
def test_a_step_that_outlasts_the_drain_is_shown_as_handed_back(fleet, pool):
    fleet.set(drain_seconds=0.3)
    worker = fleet.serve(pool, "drained", pool)
    run = fleet.hold("drained")
    worker.process.terminate()
    task = fleet.first(run, "RETRY")
    assert (task["name"], task["exception"]) == ("drained.tool.hold", "Handed back by a stopping worker")
    assert worker.process.wait(PATIENCE) == 0
    run.cancel()


def test_a_step_that_ends_within_the_drain_is_not_left_as_started(fleet):
    fleet.set(drain_seconds=600)
    worker = fleet.serve("patient", "drained")
    run = fleet.hold("drained")
    worker.process.terminate()
    worker.wait_for("Warm shutdown")
    (fleet.folder / run.run_id).touch()
    wait_until(lambda: [task["state"] for task in fleet.tasks(run)][:2] == ["SUCCESS"] * 2, PATIENCE)
    assert fleet.tasks(run)[1]["name"] == "drained.tool.hold"


def test_a_run_is_stored_while_its_workers_events_wait_for_redis(fleet):
    fleet.write(
        """
        import threading

        from celery.events import EventDispatcher

        from agent_core import Agent
        from agent_core.testing import ScriptedModel

        EventDispatcher.send = lambda _, kind, **__: kind == "task-succeeded" and threading.Event().wait()
        agent = Agent(name="unheard", model=ScriptedModel("Hi"), queue="unheard")
        """,
        "unheard",
    )
    worker = fleet.worker("unheard", "--queues", "unheard", agents="unheard")
    assert fleet.client.submit("unheard", "Hi").result(PATIENCE).content == "Hi"
    worker.kill()
