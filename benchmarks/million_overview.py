"""The overview and the lists to which it leads, for one tenant with a million runs in a month. `million.py` runs it."""

import html
import re
import statistics
import time

import httpx

from agent_workers.settings import Settings
from agent_workers.ui.app import create_app
from benchmarks.growth import FRESH_IDS
from tests.ui.support import serving

DAY = 86_400
_SECTIONS = ("outcomes", "durations", "backlog", "cost", "failing-tools", "failing-models")


def columns(now, count):
    """Three tenths of the runs are from the last day. One in a hundred takes hours, and one in 500 is still paused."""
    age = f"(1 - n::float / {count})"
    created = f"({now} - 60 - {DAY} * CASE WHEN {age} < 0.3 THEN {age} / 0.3 ELSE 1 + ({age} - 0.3) * 41 END)"
    took = f"CASE WHEN n % 100 = 3 THEN n % {DAY} ELSE 1 + abs(hashint4(n) % 30000) / 1000.0 END"
    ended = f"least({created} + {took}, {now})"
    statuses = "WHEN n % 500 = 7 THEN 'PAUSED' WHEN n % 20 = 1 THEN 'ERROR' WHEN n % 50 = 2 THEN 'CANCELLED'"
    return FRESH_IDS | {
        "id": f"({created} * 1e9)::bigint + n % 1000",
        "user_id": "'user' || n % 10000",
        "version": "'v1'",
        "status": f"CASE {statuses} ELSE status END",
        "created_at": created,
        "updated_at": ended,
        "ended_at": f"CASE WHEN n % 500 <> 7 THEN {ended} END",
    }


def add_journals(database, key, count):
    """Gives each run the steps of the run `key`, without their records, and some runs failed attempts as well."""
    database.execute("""
        CREATE TEMPORARY TABLE numbered AS
        SELECT id, created_at, status = 'ERROR' AS has_failed, row_number() OVER (ORDER BY id) AS n
        FROM aw_runs WHERE version = 'v1'
    """)
    insert = "INSERT INTO aw_journal_entries (root, run, finished_at, attempt, entry, kind, name, status) "
    insert += "SELECT id, id, created_at, 1,"
    database.execute(
        f"{insert} entry, kind, name, status FROM numbered, aw_journal_entries WHERE root = {key} ORDER BY id"
    )
    failures = [
        ("has_failed", 3, "'model', 'model-' || n % 3, 'retried'"),
        (f"n BETWEEN {count // 10} AND {count // 10 + count // 20}", 2, "'model', 'had-an-outage', 'retried'"),
        ("n % 10 = 4", 1, "'tool', 'tool_' || floor(ln(1 + n % 997)), 'failed'"),
        ("n = 7", 1, "'tool', 'seldom', 'failed'"),
    ]
    for number, (which, attempts, values) in enumerate(failures, 1):
        database.execute(
            f"{insert} {number}00 + a, {values} FROM numbered, generate_series(1, {attempts}) a WHERE {which}"
        )


def measure(database_url, redis_url):
    """Milliseconds over HTTP for each period's page, and for the slowest of a few lists behind each of its parts."""

    def milliseconds(path, times):
        def once():
            began = time.perf_counter()
            page = http.get(path).raise_for_status().text
            assert "/ui/runs/" in page or "overview" in path, path
            return (time.perf_counter() - began) * 1e3

        return statistics.median(once() for _ in range(times))

    figures, settings = {}, Settings(_env_file=None, database_url=database_url, redis_url=redis_url)
    with serving(create_app(settings)) as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
        for period in ("hour", "day", "month"):
            figures[f"{period}_ms"] = milliseconds(path := f"/ui/overview?period={period}", 5)
            page = http.get(path).text
            for section in _SECTIONS:
                links = _links_in(page, section)
                some = {*links[:: len(links) // 4 + 1], links[-1]}
                figures[f"{period}_{section}_list_ms"] = max(milliseconds(link, 3) for link in some)
    return figures


def _links_in(page, section):
    part = page.partition(f'<section id="{section}"')[2].partition("</section>")[0]
    return list(dict.fromkeys(map(html.unescape, re.findall(r'href="([^"]+)"', part))))
