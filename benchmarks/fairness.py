"""What tenants get when they compete: `python -m benchmarks.fairness`."""

import contextlib
import statistics
import time

import psutil
import psycopg

from agent_core import Agent, OpenAIChat
from agent_workers import Client
from benchmarks import growth
from benchmarks.growth import fleet_of, runs_per_second
from benchmarks.scenario import TWO_CALLS, check, lookup, prompts
from tests.support.waiting import wait_until

HERE = "benchmarks.fairness"
BACKLOG = 10_000
PACED, SLOW = "c2-d200", "c2-d2000"
AGENTS = [Agent(name=model, model=OpenAIChat(id=model), tools=[lookup]) for model in (TWO_CALLS, PACED, SLOW)]


def client_of(fleet, tenant):
    return fleet.enter_context(Client(database_url=fleet.database_url, redis_url=fleet.redis_url, tenant=tenant))


def seconds_for_a_run(client, model):
    start = time.perf_counter()
    check(model, client.submit(model, "Hi").result().content)
    return time.perf_counter() - start


@contextlib.contextmanager
def suspended(fleet):
    """Stops the workers for a while, so that a backlog is whole before they begin on it."""
    workers = [psutil.Process(program.process.pid) for program in fleet.programs]
    for worker in workers:
        worker.suspend()
    yield
    for worker in workers:
        worker.resume()


def query(fleet, sql, *values):
    with psycopg.connect(fleet.database_url) as database:
        return database.execute(sql, values).fetchall()


def behind_a_backlog(postgres):
    """A run alone, then ten behind another tenant's 10,000 of high priority. The first of those starts the turns."""
    figures = {}
    cases = {
        "paced": (2, 8, PACED, PACED, None),
        "one_slot": (1, 1, PACED, SLOW, None),
        "instant": (2, 16, TWO_CALLS, TWO_CALLS, None),
        "instant_capped": (2, 16, TWO_CALLS, TWO_CALLS, 2),
    }
    for case, (workers, slots, ours, theirs, their_cap) in cases.items():
        with fleet_of(workers, postgres, slots, HERE) as fleet:
            small, large = client_of(fleet, "small"), client_of(fleet, "large")
            large.set_limits(max_running=their_cap)
            alone = statistics.median(seconds_for_a_run(small, ours) for _ in range(9))
            large.submit_many(theirs, prompts(BACKLOG), priority="high")
            first, *later = [seconds_for_a_run(small, ours) for _ in range(10)]
            lengths = "SELECT finished_at - started_at FROM aw_journal_entries JOIN aw_runs ON id = run"
            their_steps = query(fleet, f"{lengths} WHERE tenant = 'large' AND kind = 'model'")
        their_step = statistics.median(length for (length,) in their_steps)
        seconds = {"alone": alone, "first": first, "median": statistics.median(later), "most": max(later)}
        seconds |= {"their_step": their_step, "target": 2 * alone + their_step}
        figures |= {f"{case}_{name}_ms": each * 1e3 for name, each in seconds.items()}
    return figures


def three_to_one(postgres):
    """The first tenant's part of the first 2,000 steps, or of the first 300 on one slot."""
    figures = {}
    cases = {"paced": (2, 8, PACED, 2000), "instant": (2, 16, TWO_CALLS, 2000), "one_slot": (1, 1, TWO_CALLS, 300)}
    for case, (workers, slots, model, count) in cases.items():
        with fleet_of(workers, postgres, slots, HERE) as fleet:
            clients = client_of(fleet, "three"), client_of(fleet, "one")
            clients[0].set_limits(share=3)
            with suspended(fleet):
                for client in reversed(clients):
                    client.submit_many(model, prompts(500))
            done = (
                "SELECT tenant FROM aw_journal_entries JOIN aw_runs ON id = run WHERE tenant != '' ORDER BY finished_at"
            )
            while len(steps := query(fleet, f"{done} LIMIT %s", count)) < count:
                time.sleep(1)
        figures[f"{case}_percent"] = 100 * steps.count(("three",)) / count
    return figures


def many_tenants(postgres):
    """W1's runs a second on a backlog of 3,000: when one tenant has them all, and when 1,000 have three each."""
    rates = [[backlog_rate(postgres, tenants) for tenants in (1, 1000)] for _ in range(3)]
    one, thousand = map(statistics.median, zip(*rates, strict=True))
    with fleet_of(2, postgres, agents=HERE) as fleet:
        w1 = statistics.median(runs_per_second(fleet) for _ in range(3))
    return {"w1": w1, "one_tenant": one, "1000_tenants": thousand, "ratio": thousand / one}


def backlog_rate(postgres, tenants, count=3000):
    with fleet_of(2, postgres, agents=HERE) as fleet:
        backend = fleet.client._backend  # one connection serves all the tenants, as in the gateway
        with suspended(fleet):
            for number in range(tenants):
                backend.tenant = f"tenant-{number}"
                fleet.client.submit_many(TWO_CALLS, prompts(count // tenants))
        start = time.perf_counter()
        wait_until(lambda: time.sleep(0.2) or not query(fleet, "SELECT 1 FROM aw_steps LIMIT 1"), timeout=600)
        seconds = time.perf_counter() - start
        assert query(fleet, "SELECT count(*) FROM aw_runs WHERE tenant != '' AND status = 'COMPLETED'") == [(count,)]
    return count / seconds


if __name__ == "__main__":
    growth.main((behind_a_backlog, three_to_one, many_tenants), "fairness.json")
