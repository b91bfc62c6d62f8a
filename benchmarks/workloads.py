"""W1 to W6. A run is three model calls and two tool calls, unless said otherwise."""

import json
import os
import statistics
from collections.abc import Callable
from http.client import HTTPConnection
from time import perf_counter
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.meters import peak_rss_mb
from benchmarks.scenario import LONG_CHAIN, TWO_CALLS, TWO_SLOW_CALLS, TWO_VERY_SLOW_CALLS, WORKFLOW, check, prompts


def throughput(fleet, job, count):
    """All at once: the median of three batches, or of as many as start within five seconds."""
    cpu, start, rates = fleet.cpu_meter(), perf_counter(), []
    while len(rates) < 3 and perf_counter() - start < 5:
        rates.append(count / batch(fleet, job, count))
    return {"runs_per_s": statistics.median(rates), **cpu.per_run(count * len(rates))}


def latency(fleet, job, count):
    """One after another."""
    cpu = fleet.cpu_meter()
    times = [batch(fleet, job, 1) * 1e3 for _ in range(count)]
    return {
        "median_ms": statistics.median(times),
        "p90_ms": statistics.quantiles(times, n=10)[-1],
        **cpu.per_run(count),
    }


def slow_crowd(fleet, job, count):
    """All at once, against a model that is slow to reply."""
    cpu = fleet.cpu_meter()
    return {
        "makespan_s": batch(fleet, job, count),
        **cpu.per_run(count),
        "peak_rss_mb": sum(peak_rss_mb(worker.pid) for worker in fleet.workers),
        "peak_open_requests": _model_server_stats()["peak_in_flight"],
    }


def long_chain(fleet, job, count):
    """The time, and what is left in PostgreSQL."""
    before, cpu = _stored(), fleet.cpu_meter()
    figures = {"total_s": batch(fleet, job, count), **cpu.per_run(count)}
    return figures | {name: size - before[name] for name, size in _stored().items()}


class Workload(NamedTuple):
    measure: Callable
    job: str
    runs: int
    workers: int
    warm_up: str = TWO_CALLS


WORKLOADS = {
    "W1": Workload(throughput, TWO_CALLS, runs=300, workers=2),
    "W2": Workload(latency, TWO_CALLS, runs=30, workers=1),
    "W3": Workload(slow_crowd, TWO_SLOW_CALLS, runs=500, workers=2),
    "W4": Workload(long_chain, LONG_CHAIN, runs=1, workers=1),
    "W5": Workload(slow_crowd, TWO_VERY_SLOW_CALLS, runs=10_000, workers=2),
    "W6": Workload(throughput, WORKFLOW, runs=300, workers=2, warm_up=WORKFLOW),
}


def batch(fleet, job, count):
    """Seconds from the first submit to the last right answer."""
    start = perf_counter()
    for handle in fleet.submit(job, prompts(count)):
        check(job, fleet.result(handle))
    return perf_counter() - start


def _model_server_stats():
    server = HTTPConnection(urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
    server.request("GET", "/stats")
    return json.load(server.getresponse())


def _stored():
    """Bytes in live rows, as compressed; and bytes on disk, with indexes and dead rows."""
    import psycopg  # which Temporal's environment lacks

    rows = disk = 0
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        tables = database.execute(
            "select relid::regclass::text, pg_total_relation_size(relid) from pg_stat_user_tables"
        )
        for table, size in tables.fetchall():
            rows += database.execute(f"select coalesce(sum(pg_column_size(t.*)), 0) from {table} t").fetchone()[0]
            disk += size
    return {"row_bytes": rows, "disk_bytes": disk}
