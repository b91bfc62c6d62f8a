"""What must not grow with load, length or history: `python -m benchmarks.growth`."""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg
import redis

from agent_core import Agent, ModelRequest, OpenAIChat, RunEvent
from agent_core.testing import ScriptedModel, call
from benchmarks.meters import cpu_seconds
from benchmarks.reader import PAGES, Reader, page
from benchmarks.scenario import TWO_CALLS, check, lookup, prompts
from benchmarks.servers import ModelServer
from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_until

MODEL_DELAY = 0.2
STREAMED = "d200-t100-g20"
"""200 ms before the first of 100 words, and 20 ms between them."""
LONG = "c900"
AGENTS = [Agent(name=model, model=OpenAIChat(id=model), tools=[lookup]) for model in (TWO_CALLS, STREAMED, LONG)]


def count_up(agent) -> int:
    agent.session_state["count"] = agent.session_state.get("count", 0) + 1
    return agent.session_state["count"]


def fan_out(request):
    return [call("tally", number=number) for number in range(int(request.messages[-1].text))]


def tally(number: int) -> int:
    return number


WIDE = Agent(name="wide", model=ScriptedModel(fan_out, "Done"), tools=[tally])
BOOK = random.Random(0).randbytes(500_000).hex()
"""A megabyte that PostgreSQL can't compress."""
STEPS = [call("count_up")] * 50
AGENTS += [
    WIDE,
    Agent(name="bulky", model=ScriptedModel(*STEPS, "Done"), tools=[count_up], session_state={"book": BOOK}),
    Agent(name="reader", model=OpenAIChat(id="gpt-4o", base_url=os.environ.get("READER_URL")), tools=[page]),
]


@contextmanager
def fleet_of(workers, postgres, concurrency=16, agents="benchmarks.growth"):
    with ExitStack() as stack:
        servers = stack.enter_context(postgres.scratch_database()), stack.enter_context(Redis()).url
        fleet = stack.enter_context(Fleet(stack.enter_context(tempfile.TemporaryDirectory()), *servers))
        names = [f"worker-{number}" for number in range(workers)]
        fleet.programs = fleet.workers(*names, options=["--concurrency", concurrency], agents=agents)
        runs_per_second(fleet, 40)  # the warm-up
        yield fleet


def runs_per_second(fleet, count=300):
    start = time.perf_counter()
    for run in [fleet.client.submit(TWO_CALLS, prompt) for prompt in prompts(count)]:
        check(TWO_CALLS, run.result().content)
    return count / (time.perf_counter() - start)


def first_token(postgres):
    """Fifty callers each stream five answers in a row. From submit to the first token, less the model's delay."""

    def stream_five(caller):
        time.sleep(caller * 2.2 / 50)  # spread over the length of one answer
        for _ in range(5):
            start, events = time.perf_counter(), fleet.client.submit(STREAMED, "Hi", stream=True).events()
            next(event for event in events if event.event is RunEvent.run_response_content)
            delays.append(time.perf_counter() - start - MODEL_DELAY)
            list(events)

    delays = []
    with fleet_of(2, postgres, concurrency=64) as fleet, ThreadPoolExecutor(50) as callers:
        list(callers.map(stream_five, range(50)))
    return {"median_ms": statistics.median(delays) * 1e3, "p90_ms": statistics.quantiles(delays, n=10)[-1] * 1e3}


def late_steps(postgres):
    """A model call and its tool call, 200 and 900 calls into a run, less the same request made with no runtime."""
    with fleet_of(1, postgres) as fleet:
        trials = [long_run(fleet) for _ in range(5)]
    return {figure: statistics.median(trial[figure] for trial in trials) for figure in trials[0]}


def long_run(fleet):
    run = fleet.client.submit(LONG, "Go")
    messages = run.result().messages
    ends = [step.finished_at.timestamp() for step in run.steps() if step.kind == "tool"]
    figures = {}
    for calls in (200, 900):
        each = statistics.median(ends[call] - ends[call - 1] for call in range(calls - 50, calls))
        figures[f"request_ms_at_{calls}"] = request = asyncio.run(bare_request(messages[: 2 * (calls - 25) + 1])) * 1e3
        figures[f"beyond_it_ms_at_{calls}"] = each * 1e3 - request
    return figures


async def bare_request(messages):
    model, times = OpenAIChat(id=LONG), []
    for _ in range(50):
        start = time.perf_counter()
        await model.respond(ModelRequest(messages=messages))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def long_reads(postgres):
    """300 results of 20 KB in a window of 128,000 tokens. Each trial has a new worker, whose memory is that run's."""
    trials = [long_read(postgres) for _ in range(9)]
    return {figure: statistics.median(trial[figure] for trial in trials) for figure in trials[0]}


def long_read(postgres):
    with Reader() as provider:
        os.environ["READER_URL"] = provider.url
        with fleet_of(1, postgres) as fleet:
            worker = psutil.Process(fleet.programs[0].process.pid)
            provider.sample = lambda: (cpu_seconds(worker), worker.memory_info().rss / 1e6)
            assert len(fleet.client.submit("reader", "Go").result().tools) == PAGES
            _, stored = provider.sample()
    cpu, memory = zip(*provider.samples, strict=True)
    figures = {"cached_percent": 100 * provider.cached_bytes / provider.total_bytes, "refusals": provider.refusals}
    for calls, first in (50, 28), (300, 256):  # requests grow for 22 calls between cuts, so 44 is two whole cycles
        figures[f"cpu_ms_at_{calls}"] = (cpu[first + 44] - cpu[first]) / 44 * 1e3
        figures[f"memory_mb_at_{calls}"] = memory[calls]
    return figures | {"memory_mb_once_stored": stored}


def wide_replies(postgres):
    """The CPU for each call of a reply with 100 and with 1,000, on a worker, in PostgreSQL and in one process."""

    def on_the_fleet(count):
        assert fleet.client.submit("wide", str(count)).result().content == "Done"

    def in_process(count):
        assert asyncio.run(WIDE.arun(str(count), session_id=str(time.time()))).content == "Done"

    def cost(work, process, count):
        before, times = cpu_seconds(process), 1000 // count
        for _ in range(times):
            work(count)
        return (cpu_seconds(process) - before) / (times * count) * 1e3

    with fleet_of(1, postgres) as fleet:
        places = {
            "worker": (on_the_fleet, fleet.programs[0].process.pid),
            "postgres": (on_the_fleet, postgres.process.pid),
            "in_process": (in_process, None),
        }
        return {
            f"{place}_ms_at_{count}": statistics.median(cost(work, psutil.Process(pid), count) for _ in range(3))
            for place, (work, pid) in places.items()
            for count in (100, 1000)
        }


def large_state(postgres):
    """The write-ahead log of a run of 50 tool calls, each of which changes a counter beside a megabyte of state."""
    with fleet_of(1, postgres) as fleet, psycopg.connect(fleet.database_url, autocommit=True) as database:
        before = wal_bytes(database)
        assert fleet.client.submit("bulky", "Go").result().tools[-1].result == str(len(STEPS))
        return {"wal_mb": (wal_bytes(database) - before) / 1e6}


def wal_bytes(database):
    return database.execute("SELECT (pg_current_wal_lsn() - '0/0')::bigint").fetchone()[0]


def full_ledger(postgres):
    """W1 on an empty ledger, with a million finished steps, and with 50,000 runs on a queue that no worker serves."""
    figures = {}
    for name, fill in ("empty", None), ("million_finished_steps", add_finished), ("50000_queued_runs", add_queued):
        with fleet_of(2, postgres) as fleet:
            if fill:
                with psycopg.connect(fleet.database_url, autocommit=True) as database:
                    fill(fleet, database)
                    database.execute("VACUUM ANALYZE")  # as autovacuum would have, in the time that this stands for
                    database.execute("CHECKPOINT")
            figures[name] = statistics.median(runs_per_second(fleet) for _ in range(3))
    return figures


def copy_rows(database, table, where, times, **changed):
    """Inserts `times` copies of the rows, with the changed columns as SQL in terms of the copy's number, n."""
    names = [column.name for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
    values = ", ".join(changed.get(name, name) for name in names)
    database.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, generate_series(1, {times}) n WHERE {where}")


FRESH_IDS = {"run_id": "md5(n::text)", "session_id": "md5((-n)::text)"}


def add_finished(fleet, database):
    key, entries = database.execute("SELECT id, entries FROM aw_runs LIMIT 1").fetchone()
    copies = -(-1_000_000 // entries)
    copy_rows(database, "aw_runs", f"id = {key}", copies, id="-n", **FRESH_IDS)
    copy_rows(database, "aw_journal_entries", f"root = {key}", copies, root="-n", run="-n")
    first = f"session_id = (SELECT session_id FROM aw_runs WHERE id = {key})"
    copy_rows(database, "aw_sessions", first, copies, **FRESH_IDS)
    copy_rows(database, "aw_sessions_runs", first, copies, position="-n", **FRESH_IDS)


def add_queued(fleet, database):
    """The sweepers find that their messages are missing, and send them."""
    for program in fleet.programs:
        psutil.Process(program.process.pid).suspend()
    fleet.client.submit(TWO_CALLS, "Hi")
    copy_rows(database, "aw_runs", "status = 'PENDING'", 50_000, id="-n", queue="'unserved'", **FRESH_IDS)
    step = {"id": "md5(n::text)", "run": "-n", "root": "-n", "queue": "'unserved'"}
    copy_rows(database, "aw_steps", "kind = 'prepare'", 50_000, **step, **FRESH_IDS)
    for program in fleet.programs:
        psutil.Process(program.process.pid).resume()
    with redis.from_url(fleet.redis_url) as server:
        wait_until(lambda: sum(map(server.llen, server.keys("unserved*"))) >= 50_000, timeout=120)


def idle(postgres):
    with fleet_of(1, postgres, concurrency=64) as fleet:
        worker = psutil.Process(fleet.programs[0].process.pid)
        time.sleep(2)
        return {"percent_of_a_core": worker.cpu_percent(interval=20)}


def main(everything, file):
    """Takes the measures that the command line names. If it names none, takes them all and writes the file."""
    measures = {measure.__name__: measure for measure in everything}
    if unknown := set(sys.argv[1:]) - measures.keys():
        sys.exit(f"Unknown: {', '.join(unknown)} (known: {', '.join(measures)})")
    results = {}
    with Postgres(fsync=True) as postgres, ModelServer() as model_server:
        os.environ.update(OPENAI_BASE_URL=model_server.url, OPENAI_API_KEY="unused")
        for name in sys.argv[1:] or measures:
            results[name] = {figure: round(value, 2) for figure, value in measures[name](postgres).items()}
            print(name, results[name], flush=True)
    if not sys.argv[1:]:
        Path(__file__).with_name(file).write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main((first_token, late_steps, long_reads, wide_replies, large_state, full_ledger, idle), "growth.json")
