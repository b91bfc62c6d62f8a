"""W1 to W4. A run is three model calls and two tool calls, unless said otherwise."""

import os
import re
import statistics
from pathlib import Path
from time import perf_counter

import psutil

from benchmarks.scenario import LONG_CHAIN, TWO_CALLS, TWO_SLOW_CALLS, check, prompts


def throughput(fleet):
    """300 runs at once: the median of three batches, or of as many as start within 20 seconds."""
    cpu_before, start, rates = _cpu_seconds(fleet), perf_counter(), []
    while len(rates) < 3 and perf_counter() - start < 20:
        rates.append(300 / batch(fleet, TWO_CALLS, 300))
    cpu = (_cpu_seconds(fleet) - cpu_before) / (300 * len(rates))
    return {"runs_per_s": statistics.median(rates), "worker_cpu_ms_per_run": cpu * 1e3}


def latency(fleet):
    """30 runs, one after another."""
    times = sorted(batch(fleet, TWO_CALLS, 1) * 1e3 for _ in range(30))
    return {"median_ms": statistics.median(times), "p90_ms": times[26]}


def slow_crowd(fleet):
    """500 runs at once, against a model that takes a second to reply."""
    seconds = batch(fleet, TWO_SLOW_CALLS, 500)
    return {"makespan_s": seconds, "peak_rss_mb": sum(_peak_rss_mb(worker.pid) for worker in fleet.workers)}


def long_chain(fleet):
    """One run of 200 tool calls, and what it leaves in PostgreSQL."""
    before = _stored()
    seconds = batch(fleet, LONG_CHAIN, 1)
    return {"total_s": seconds, **{name: size - before[name] for name, size in _stored().items()}}


# Each with its number of worker processes.
WORKLOADS = {"W1": (throughput, 2), "W2": (latency, 1), "W3": (slow_crowd, 2), "W4": (long_chain, 1)}


def batch(fleet, model, count):
    """Seconds from the first submit to the last right answer."""
    start = perf_counter()
    for handle in fleet.submit(model, prompts(count)):
        check(model, fleet.result(handle))
    return perf_counter() - start


def _cpu_seconds(fleet):
    times = [psutil.Process(worker.pid).cpu_times() for worker in fleet.workers]
    return sum(each.user + each.system for each in times)


def _peak_rss_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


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
