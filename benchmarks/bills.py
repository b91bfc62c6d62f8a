"""A month's usage on a ledger with a long history. `million.py` makes the runs."""

import statistics
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import get_args

from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import charges
from agent_workers.ledger.usage_totals import KINDS, adding, as_totals
from agent_workers.views import UsageBy

MONTH = timedelta(days=30)

_EVENLY = f"date_part('epoch', now()) - {MONTH.total_seconds()} * age"
_THREE_FOR_EACH_RUN = """
    INSERT INTO aw_charges (root, entry, at, batch, tenant, agent, user_id, tags, model, first_of_run, first_of_model,
                            input_tokens, output_tokens, cost)
    SELECT id, entry, {at} + entry, 0, tenant, agent, user_id, tags,
           'model-' || mod(id + entry / 3, 4), entry = 1, entry <> 2, 1000 * entry, 100, 0.0025 * entry + 0.001
    FROM (
        SELECT id, created_at, tenant, agent, user_id, (SELECT json_agg(tag) FROM aw_tags WHERE run = id) AS tags,
               percent_rank() OVER (ORDER BY created_at DESC) AS age
        FROM aw_runs WHERE root IS NULL AND NOT EXISTS (SELECT FROM aw_charges WHERE aw_charges.root = id)
    ) runs, generate_series(1, 3) entry
    ORDER BY age DESC
"""


def fill(database_url, at=_EVENLY):
    """Gives three requests, to two models, to each run that has none. By default they all fall in the last month."""
    with closing(Ledger(database_url)) as ledger, ledger.connect() as connection:
        connection.exec_driver_sql(_THREE_FOR_EACH_RUN.format(at=at))
        for kind in KINDS:
            connection.execute(adding(as_totals(kind, "postgresql").where(charges.c.batch == 0), "postgresql"))
        connection.exec_driver_sql("VACUUM ANALYZE aw_charges, aw_daily_totals")


def measure(client):
    """Milliseconds for the last 30 days. That period starts and ends within a day, which is the slow case."""

    def milliseconds(by):
        began, now = time.perf_counter(), datetime.now(UTC)
        assert client.usage(since=now - MONTH, until=now, by=by)
        return (time.perf_counter() - began) * 1e3

    return {f"usage_by_{by}_ms": statistics.median(milliseconds(by) for _ in range(5)) for by in get_args(UsageBy)}
