"""30 workers behind PgBouncer in transaction mode, busy with W1 and then idle: `python -m benchmarks.pooled`."""

import argparse
import json
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
import redis
from psycopg.rows import dict_row

from benchmarks.growth import runs_per_second, wal_bytes
from benchmarks.meters import CpuMeter
from benchmarks.servers import ModelServer
from tests.support.fleet import Fleet
from tests.support.pgbouncer import PgBouncer
from tests.support.services import Postgres, Redis

FULL_SIZE = {"workers": 30, "runs": 300, "idle_seconds": 20}
SLOTS, POOL_SIZE, BATCHES = 16, 20, 3
POSTGRES_CORES = 32 * 0.6
"""A large server, kept 60% busy."""


class PooledFleet(ExitStack):
    """The workers and their caller reach PostgreSQL only through the pooler. The measuring goes around it."""

    def start(self, workers):
        enter = self.enter_context
        postgres, cache, model = enter(Postgres(fsync=True)), enter(Redis()), enter(ModelServer())
        pooler = enter(PgBouncer(postgres, default_pool_size=POOL_SIZE))
        self.servers = {"postgres": postgres, "pgbouncer": pooler, "redis": cache, "model": model}
        self.database = enter(psycopg.connect(postgres.url, autocommit=True))
        self.console = enter(psycopg.connect(pooler.url, dbname="pgbouncer", autocommit=True, row_factory=dict_row))
        self.redis = enter(redis.from_url(cache.url))

        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="unused")
        self.fleet = enter(Fleet(enter(tempfile.TemporaryDirectory()), pooler.url, cache.url))
        names = [f"worker-{number}" for number in range(workers)]
        self.workers = self.fleet.workers(*names, options=["--concurrency", SLOTS], agents="benchmarks.agents")

    def busy(self, runs):
        """A run's costs include its share of what the workers would have spent idle."""
        before, cpu = self._sizes(), self._cpu_meter()
        rates = [runs_per_second(self.fleet, runs) for _ in range(BATCHES)]
        return {
            "runs_per_s": statistics.median(rates),
            **cpu.per_run(BATCHES * runs),
            **{f"{name}_per_run": (size - before[name]) / (BATCHES * runs) for name, size in self._sizes().items()},
            **self._connections(),
            "workers_that_took_steps": self._value("SELECT count(DISTINCT worker) FROM aw_journal"),
        }

    def idle(self, period):
        time.sleep(period / 4)  # for the workers to finish what follows the last run
        before, cpu, start = self._traffic(), self._cpu_meter(), time.monotonic()
        time.sleep(period)
        used, after, seconds = cpu.seconds(), self._traffic(), time.monotonic() - start
        used["each_worker"] = used["workers"] / len(self.workers)
        parts = "each_worker", "postgres", "pgbouncer", "redis"
        return {
            **{f"{name}_percent_of_a_core": used[name] / seconds * 100 for name in parts},
            **{f"{name}_per_s": (count - before[name]) / seconds for name, count in after.items()},
            **self._connections(),
        }

    def errors(self):
        """Workers that ended, whatever a worker logged as a warning or worse, and attempts that failed or were lost."""
        for worker in self.workers:
            if worker.process.poll() is not None:
                yield f"{worker.name} ended."
            for line in re.findall(r"^.*\b(?:WARNING|ERROR|CRITICAL|Traceback)\b.*", worker.output, re.MULTILINE):
                yield f"{worker.name}: {line}"
        failed = (
            "SELECT worker, kind, status, attempt, error FROM aw_journal WHERE status <> 'completed' OR attempt > 1"
        )
        yield from map(str, self.database.execute(failed))

    def _cpu_meter(self):
        servers = {name: [server.process.pid] for name, server in self.servers.items()}
        return CpuMeter(workers=[worker.process.pid for worker in self.workers], caller=[os.getpid()], **servers)

    def _sizes(self):
        return {
            "steps": self._value("SELECT count(*) FROM aw_journal"),
            "wal_bytes": wal_bytes(self.database),
            "disk_bytes": self._value("SELECT pg_database_size(current_database())"),
            "redis_bytes": self.redis.info()["used_memory"],
            **self._traffic(),
        }

    def _traffic(self):
        [stats] = self._show("STATS")
        return {
            "queries": int(stats["total_query_count"]),
            "redis_commands": self.redis.info()["total_commands_processed"],
        }

    def _connections(self):
        return {"server_connections": len(self._show("SERVERS")), "client_connections": len(self._show("CLIENTS"))}

    def _show(self, what):
        return [row for row in self.console.execute(f"SHOW {what}", prepare=False) if row["database"] == "postgres"]

    def _value(self, query):
        return self.database.execute(query).fetchone()[0]


def at_the_top(busy, idle):
    """Arithmetic from what a run costs beyond the fleet's idling, for one large PostgreSQL and one core of Redis."""
    postgres_ms, redis_ms = (
        busy[f"{name}_cpu_ms"] - idle[f"{name}_percent_of_a_core"] * 10 / busy["runs_per_s"]
        for name in ("postgres", "redis")
    )
    rate = POSTGRES_CORES * 1e3 / postgres_ms
    return {
        "postgres_cpu_ms_per_run": postgres_ms,
        "redis_cpu_ms_per_run": redis_ms,
        "postgres_runs_per_s": rate,
        "redis_runs_per_s": 1e3 / redis_ms,
        "wal_mb_per_s": busy["wal_bytes_per_run"] * rate / 1e6,
        "disk_tb_per_day": busy["disk_bytes_per_run"] * rate * 86_400 / 1e12,
        "redis_gb_per_hour": busy["redis_bytes_per_run"] * rate * 3600 / 1e9,
    }


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.pooled", epilog="Only the full size writes pooled.json."
    )
    for name, default in FULL_SIZE.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if min(vars(options).values()) < 1:
        parser.error("each option must be at least 1")
    return options


def rounded(figures):
    return {name: round(value, 2) for name, value in figures.items()}


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    results = {**vars(options), "slots": SLOTS, "default_pool_size": POOL_SIZE}
    with PooledFleet() as fleet:
        fleet.start(options.workers)
        try:
            runs_per_second(fleet.fleet, options.runs)  # the warm-up
            results["busy"] = rounded(fleet.busy(options.runs))
            results["idle"] = rounded(fleet.idle(options.idle_seconds))
        finally:
            for error in (errors := list(fleet.errors())):
                print(error, file=sys.stderr)
    if full_size := vars(options) == FULL_SIZE:  # a small trial's CPU is too coarse to subtract from
        results["at_the_top"] = rounded(at_the_top(results["busy"], results["idle"]))
    print(text := json.dumps(results, indent=2))
    if errors:
        sys.exit(f"{len(errors)} errors, so no figures were written.")
    if full_size:
        Path(__file__).with_name("pooled.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
