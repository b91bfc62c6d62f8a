"""How long the filters, a month's usage and the overview take on a million runs: `python -m benchmarks.million`."""

import statistics
import time
from contextlib import contextmanager

import psycopg

from benchmarks import bills, growth, million_overview
from benchmarks.growth import FRESH_IDS, copy_rows, fleet_of

RUNS = 1_000_000
DAY = 86_400
DAYS = 90
MESSAGE = "where is my order, and could you send it to my new address if it hasn''t left the warehouse yet? no. "
ANSWER = "your order left our warehouse this morning, and should reach you within two working days. " * 4


def searches(now):
    """Each filter with a value that many runs have and one that few have. "Old" values are far from the newest runs."""
    return {
        "none": {},
        "agent_common": {"agent": "agent1"},
        "agent_rare": {"agent": "seldom"},
        "agent_old": {"agent": "retired"},
        "status_common": {"status": "completed"},
        "status_rare": {"status": "error"},
        "session": {"session_id": "session7"},
        "user_common": {"user_id": "robot"},
        "user_rare": {"user_id": "user7"},
        "tag_common": {"tag": "nightly"},
        "tag_rare": {"tag": "disputed"},
        "tag_old": {"tag": "imported"},
        "waiting": {"waiting": True},
        "not_waiting": {"waiting": False},
        "since_common": {"since": now - 60 * DAY},
        "since_rare": {"since": now - 600},
        "until_common": {"until": now - 30 * DAY},
        "until_rare": {"until": now - DAYS * DAY + 600},
        "one_old_day": {"since": now - 80 * DAY, "until": now - 79 * DAY},
        "version_common": {"version": "v9"},
        "version_rare": {"version": "bad"},
        "version_old": {"version": "v0"},
        "errors_of_a_version": {"status": "error", "version": "v3"},
        "errors_of_an_agent_in_a_month": {"status": "error", "agent": "agent1", "since": now - 30 * DAY},
        "text_common": {"text": "My Order"},
        "text_rare": {"text": "yet? No. 7:"},
        "text_rare_in_a_week": {"text": f"yet? No. {RUNS - 3}:", "since": now - 7 * DAY},
    }


def filters_and_usage(postgres):
    """Milliseconds for a page of 50, for a tenant that has nine tenths of the runs. Each is the median of five."""
    with fleet_of(1, postgres) as fleet:
        now = time.time()
        with psycopg.connect(fleet.database_url, autocommit=True) as database:
            add_runs(database, now)
        figures = {}
        for name, filters in searches(now).items():
            assert fleet.client.list(**filters) or name == "waiting", name
            figures[f"{name}_ms"] = statistics.median(milliseconds(fleet.client.list, **filters) for _ in range(5))
        bills.fill(fleet.database_url)
        return figures | bills.measure(fleet.client)


def overview(postgres):
    with fleet_of(1, postgres) as fleet:
        with psycopg.connect(fleet.database_url, autocommit=True) as database:
            add_busy_month(database)
        bills.fill(fleet.database_url, at="created_at")
        return million_overview.measure(fleet.database_url, fleet.redis_url)


def milliseconds(function, **arguments):
    start = time.perf_counter()
    function(**arguments)
    return (time.perf_counter() - start) * 1e3


def add_runs(database, now):
    """Replaces the warm-up's runs with copies of one of them, spread over 90 days. No filter reads their journals."""
    [key] = database.execute("SELECT min(id) FROM aw_runs").fetchone()
    created = f"({now} - {DAYS * DAY} * (1 - n::float / {RUNS}))"
    message = f"'{MESSAGE}' || n || ': ' || md5(n::text)"
    columns = {
        **FRESH_IDS,
        "id": f"({created} * 1e9)::bigint + n % 1000",
        "tenant": "CASE WHEN n % 10 = 5 THEN 'tenant' || n % 999 ELSE '' END",
        "session_id": "'session' || n / 4",
        "user_id": "CASE WHEN n % 10 = 1 THEN 'robot' ELSE 'user' || n % 10000 END",
        "agent": f"CASE WHEN n = 7 THEN 'seldom' WHEN n < {RUNS // 10} THEN 'retired' ELSE 'agent' || n % 5 END",
        "status": "CASE WHEN n % 1000 = 1 THEN 'ERROR' ELSE status END",
        "version": f"CASE WHEN n = 7 THEN 'bad' ELSE 'v' || (n - 1) / {RUNS // 10} END",
        "created_at": created,
        "updated_at": f"{created} + 1",
        "ended_at": f"{created} + 1",
        "request": f"json_build_object('message', {message})::text",
        "message_text": message,
        "answer_text": f"'{ANSWER}' || md5((-n)::text)",
    }
    with without_indexes(database, "aw_runs"):
        copy_rows(database, "aw_runs", f"id = {key}", RUNS, **columns)
        database.execute("DELETE FROM aw_runs WHERE version IS NULL")
    tags = {"nightly": "user_id = 'robot'", "imported": "agent = 'retired'", "disputed": "agent = 'seldom'"}
    for tag, which in tags.items():
        database.execute(
            f"INSERT INTO aw_tags (tenant, tag, run) SELECT tenant, '{tag}', id FROM aw_runs WHERE {which}"
        )
    database.execute("VACUUM ANALYZE")  # as autovacuum would have, in the time that this stands for
    database.execute("CHECKPOINT")


def add_busy_month(database):
    """Adds copies of one of the warm-up's runs, with journals."""
    [key] = database.execute("SELECT min(id) FROM aw_runs").fetchone()
    with without_indexes(database, "aw_runs"):
        copy_rows(database, "aw_runs", f"id = {key}", RUNS, **million_overview.columns(time.time(), RUNS))
    million_overview.add_journals(database, key, RUNS)
    database.execute("VACUUM ANALYZE")
    database.execute("CHECKPOINT")


@contextmanager
def without_indexes(database, table):
    """Building an index at the end takes a fraction of the time that adding each row to it would."""
    query = "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = %s AND indexname NOT LIKE '%%pkey'"
    indexes = dict(database.execute(query, [table]).fetchall())
    database.execute(f"DROP INDEX {', '.join(indexes)}")
    yield
    for definition in indexes.values():
        database.execute(definition)


if __name__ == "__main__":
    growth.main((filters_and_usage, overview), "million.json")
