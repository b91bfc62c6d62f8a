"""Real worker processes on real PostgreSQL and Redis."""

from collections import Counter

import psycopg
import pytest

from agent_workers import RunStatus
from tests.support.waiting import wait_until
from tests.support.windowed import page_text
from tests.workers.fleet_agents import logged

AGENTS = """
    import tests.support.prompt_sweeper
    from tests.workers.fleet_agents import AGENTS
"""


@pytest.fixture(autouse=True)
def lease_that_outlasts_a_stall(fleet):
    """These tests count executions, and a live worker that lost its lease would add one."""
    fleet.set(lease_seconds=600)
    fleet.write(AGENTS)


def times_done(fleet):
    return Counter(word for word, _ in logged(fleet.folder))


def kill_whoever_hangs(fleet, workers):
    pid = wait_until(lambda: next((int(pid) for word, pid in logged(fleet.folder) if word == "hang"), None))
    victim = next(worker for worker in workers if worker.process.pid == pid)
    victim.kill()
    fleet.expire_leases(victim)


def stored_bytes(fleet):
    with psycopg.connect(fleet.database_url) as database:
        tables = [name for (name,) in database.execute("SELECT relname FROM pg_stat_user_tables").fetchall()]
        sizes = (database.execute(f"SELECT sum(length(t::text)) FROM {name} t").fetchone()[0] for name in tables)
        return sum(size or 0 for size in sizes)


def test_eight_calls_of_one_reply_overlap_on_two_workers_and_a_long_chain_grows_linearly(fleet):
    fleet.workers("a", "b", options=["--concurrency", "4"])
    run = fleet.client.submit("eight", "Meet")
    assert run.result(60).content == "All met"
    assert Counter(step.worker for step in run.steps() if step.kind == "tool") == {"a": 4, "b": 4}

    growth = {}
    for links in (50, 200):
        before = stored_bytes(fleet)
        assert fleet.client.submit("chain", str(links)).result(100).content == f"{links} links"
        growth[links] = stored_bytes(fleet) - before
    assert growth[200] < 4.2 * growth[50]


def test_one_slot_serves_others_during_a_backoff_and_finishes_a_deep_team(fleet):
    fleet.worker("only", "--concurrency", "1")
    waiting = fleet.client.submit("throttled", "Hi")
    wait_until(lambda: any(step.status == "delayed" for step in waiting.steps()))

    assert fleet.client.submit("plain", "Hi").result(60).content == "Hello"
    assert fleet.client.submit("deep", "Hi").result(60).content == "top"
    assert waiting.status() == RunStatus.running


@pytest.mark.parametrize("local_handoff", [False, True])
def test_after_kill_9_the_run_finishes_elsewhere_and_no_committed_step_repeats(fleet, local_handoff):
    fleet.set(local_handoff=local_handoff)
    workers = fleet.workers("a", "b")
    run = fleet.client.submit("crash", "Go")
    kill_whoever_hangs(fleet, workers)

    assert run.result(60).content == "Survived"
    assert times_done(fleet) == {"model0": 1, "charge": 1, "model1": 1, "hang": 2, "model2": 1}
    assert [step.attempt for step in run.steps() if step.kind == "tool"] == [1, 2]


def test_a_worker_killed_inside_a_member_repeats_nothing_of_the_leader_or_the_other_member(fleet):
    workers = fleet.workers("a", "b")
    run = fleet.client.submit("leader", "Go")
    wait_until(lambda: any(step.name == "quick" and step.status == "completed" for step in run.steps()))
    kill_whoever_hangs(fleet, workers)

    assert run.result(60).content == "Team done"
    done = times_done(fleet)
    assert done.pop("hang") == 2
    assert done == dict.fromkeys(["leader0", "leader1", "quick0", "early", "quick1", "slow0", "slow1"], 1)


def test_300_results_of_20_kb_finish_in_an_unknown_window_though_a_worker_is_killed_during_a_cut(fleet):
    fleet.write(f"{AGENTS}    tests.workers.fleet_agents.hang_in_the_third_cut()")
    workers = fleet.workers("a", "b")
    run = fleet.client.submit("reader", "Read them all")
    kill_whoever_hangs(fleet, workers)

    response = run.result(120)
    assert response.content == page_text(1, 20_000)
    assert [each.result for each in response.tools[:-1]] == [page_text(n, 20_000) for n in range(1, 301)]
    attempts = [step.attempt for step in run.steps() if step.kind == "compact"]
    assert attempts == [1, 1, 2, *[1] * (len(attempts) - 3)]
    assert [event.event for event in run.events()].count("RunCompacted") == len(attempts)
    assert [step.status for step in run.steps() if step.kind == "model"].count("retried") == 1


def test_a_paused_run_holds_nothing_and_survives_a_restart_of_workers_and_redis(fleet, redis_server):
    worker = fleet.worker("before")
    run = fleet.client.submit("refunds", "Refund me")
    paused = run.result(60)
    assert {step.status for step in run.steps()} == {"completed"}
    worker.kill()
    redis_server.restart()

    paused.tools[0].confirmed = True
    run.resume(paused.tools)
    fleet.worker("after")
    assert run.result(60).content == "Refunded"
    assert times_done(fleet) == {"refund": 1}
    assert [event.event for event in run.events()].count("RunPaused") == 1
