"""What children and sleeping runs cost: `python -m benchmarks.waits`."""

import asyncio
import statistics
import time
from datetime import timedelta

import psutil
import psycopg

from agent_core import Agent, ToolContext, workflow
from agent_core.testing import ScriptedModel
from benchmarks import growth
from benchmarks.growth import FRESH_IDS, copy_rows, fleet_of, runs_per_second
from benchmarks.meters import cpu_seconds
from tests.support.waiting import wait_until

HERE = "benchmarks.waits"
ASLEEP = 100_000

echo = Agent(name="echo", model=ScriptedModel(lambda request: request.messages[-1].text))


@workflow
def for_each(job: dict, context: ToolContext) -> bool:
    return [each.content for each in context.map(echo, job["items"], job["concurrency"])] == job["items"]


@workflow
def sleeper(seconds: float, context: ToolContext) -> float:
    """Gives the seconds by which its function went on late."""
    began = context.step("clock", time.time)
    context.sleep(timedelta(seconds=seconds))
    return time.time() - began - seconds


AGENTS = [growth.AGENTS[0], echo, for_each, sleeper]


def job(count, concurrency=10):
    return {"items": [f"Item {number}" for number in range(count)], "concurrency": concurrency}


def wide_maps(postgres):
    """For each child of a `map`: the time, and the CPU of the worker and PostgreSQL. Then the CPU in one process."""
    figures = {}
    with fleet_of(1, postgres, agents=HERE) as fleet:
        meters = {"worker": fleet.programs[0].process.pid, "postgres": postgres.process.pid}
        for count, concurrency, times in (100, 10, 10), (5000, 10, 1), (5000, 1000, 1):
            before = {name: cpu_seconds(psutil.Process(pid)) for name, pid in meters.items()}
            start = time.perf_counter()
            for _ in range(times):
                assert fleet.client.submit("for_each", job(count, concurrency)).result().content
            used = {name: cpu_seconds(psutil.Process(pid)) - before[name] for name, pid in meters.items()}
            for name, seconds in (used | {"wall": time.perf_counter() - start}).items():
                figures[f"{name}_ms_at_{count}_by_{concurrency}"] = seconds / (count * times) * 1e3
    for count, times in (100, 10), (5000, 1):
        start = time.process_time()
        for _ in range(times):
            assert asyncio.run(for_each.arun(job(count), session_id=str(time.time()))).content
        figures[f"in_process_ms_at_{count}"] = (time.process_time() - start) / (count * times) * 1e3
    return figures


def many_parents(postgres):
    """One worker with one slot, and 12 parents of 20 children each."""
    with fleet_of(1, postgres, concurrency=1, agents=HERE) as fleet:
        start = time.perf_counter()
        assert all(run.result().content for run in fleet.client.submit_many("for_each", [job(20, 20)] * 12))
        return {"seconds": time.perf_counter() - start}


def many_asleep(postgres):
    """W1 on an empty ledger and on one with 100,000 runs asleep, in turn. Then, on the latter, idle CPU and timers."""
    with fleet_of(2, postgres, agents=HERE) as empty, fleet_of(2, postgres, agents=HERE) as full:
        add_sleepers(full)
        rates = [[runs_per_second(fleet) for fleet in (empty, full)] for _ in range(5)]
        figures = dict(zip(("w1_empty", "w1_asleep"), map(statistics.median, zip(*rates, strict=True)), strict=True))
        time.sleep(2)
        figures["idle_percent_of_a_core"] = psutil.Process(full.programs[0].process.pid).cpu_percent(interval=20)
        late = [full.client.submit("sleeper", 1 + number / 97).result().content * 1e3 for number in range(20)]
    return figures | {"timer_late_median_ms": statistics.median(late), "timer_late_most_ms": max(late)}


def add_sleepers(fleet):
    """Copies the rows of one run that sleeps for a day, with each copy's timer a second later."""
    wait_until(fleet.client.submit("sleeper", 86_400).waiting_for)
    with psycopg.connect(fleet.database_url, autocommit=True) as database:
        [key] = database.execute("SELECT id FROM aw_runs WHERE agent = 'sleeper'").fetchone()
        copy_rows(database, "aw_runs", f"id = {key}", ASLEEP, id="-n", **FRESH_IDS)
        own = {"run": "-n", "root": "-n"}
        copy_rows(database, "aw_steps", f"root = {key}", ASLEEP, id="md5(n::text)", until="until + n", **own)
        copy_rows(database, "aw_journal_entries", f"root = {key}", ASLEEP, **own)
        copy_rows(database, "aw_memos", f"run = {key}", ASLEEP, **own)
        first = f"session_id = (SELECT session_id FROM aw_runs WHERE id = {key})"
        copy_rows(database, "aw_sessions", first, ASLEEP, **FRESH_IDS)
        copy_rows(database, "aw_sessions_runs", first, ASLEEP, position="-n", **FRESH_IDS)
        database.execute("VACUUM ANALYZE")  # as autovacuum would have, in the time that this stands for
        database.execute("CHECKPOINT")


if __name__ == "__main__":
    growth.main((wide_maps, many_parents, many_asleep), "waits.json")
