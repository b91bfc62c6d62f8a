"""The overview's figures, and the filters that find the runs behind them, on both databases."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from agent_core import Price, tool
from agent_core.errors import ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers.ledger import erase, failures, fleet, history, search, usage
from agent_workers.ledger.history import MEDIAN, P95, Span
from agent_workers.ledger.tables import charges, journal, runs, workers
from tests.control.test_finding import change, found, ids
from tests.scenarios.scripts import make, transfer

START = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
SPANS = [Span(START, START + 100), Span(START + 100, START + 200), Span(START + 200, START + 250)]
DOWN = ModelProviderError("Down", status_code=400)


def lived(stage, submitted, ended, agent=None):
    """A run with these times, in seconds from START. It stays pending if it has no end."""
    run = stage.submit(agent or make("Done"))
    stage.work() if ended is not None else stage.messages.clear()
    change(stage, run, created_at=START + submitted, ended_at=None if ended is None else START + ended)
    return run


def outcomes(stage, tenant=""):
    counts = history.outcomes(stage.ledger, tenant, SPANS)
    return [{status.name: count for status, count in each.items() if count} for each in counts]


def test_a_run_counts_in_the_span_of_its_submission_with_the_status_that_it_has_now(stage):
    lived(stage, -1, 5)
    lived(stage, 0, 150, make(transfer("bo"), "Done", name="boss", team=[make("Hi", name="Bo")]))
    failed = lived(stage, 99.5, 100, make(DOWN, name="broken"))
    lived(stage, 100, None).cancel()
    lived(stage, 250, None)

    assert outcomes(stage) == [{"completed": 1, "error": 1}, {"cancelled": 1}, {}]
    assert outcomes(stage, "other") == [{}, {}, {}]
    failed.retry()
    assert outcomes(stage)[0] == {"completed": 1, "pending": 1}
    list(erase.prune(stage.ledger, -1))
    assert outcomes(stage)[0] == {"pending": 1}


def test_the_median_and_the_95th_percentile_are_times_that_completed_runs_took(stage):
    for seconds in (*range(1, 20), 500):
        lived(stage, 10, 10 + seconds)
    lived(stage, 10, 1000, make(DOWN, name="broken"))
    lived(stage, 210, 217)

    assert history.durations(stage.ledger, "", SPANS) == [{MEDIAN: 10, P95: 19}, {}, {MEDIAN: 7, P95: 7}]
    assert history.durations(stage.ledger, "other", SPANS) == [{}, {}, {}]


def test_the_backlog_of_each_moment_is_the_runs_that_unfinished_at_finds(stage):
    lived(stage, -500, -400)
    old, stuck = lived(stage, -300, 150), lived(stage, -200, None)
    failed = lived(stage, 10, 20, make(DOWN, name="broken"))
    until_200, from_100, late = lived(stage, 50, 200), lived(stage, 100, 230), lived(stage, 240, 260)

    def check(*expected):
        assert history.backlog(stage.ledger, "", SPANS) == [len(each) for each in expected]
        assert [found(stage, unfinished_at=span.end) for span in SPANS] == [ids(*each) for each in expected]

    check([until_200, stuck, old], [from_100, until_200, stuck], [late, stuck])
    assert history.backlog(stage.ledger, "other", SPANS) == [0, 0, 0]
    assert found(stage, unfinished_at=START + 100, status="completed", before=until_200.run_id) == ids(old)
    failed.retry()
    check([until_200, failed, stuck, old], [from_100, until_200, failed, stuck], [late, failed, stuck])


def test_runs_that_ended_before_the_ledger_kept_the_time_count_the_same(stage):
    run, pending = lived(stage, 50, 120), lived(stage, 60, None)
    with stage.ledger.connect() as connection:
        connection.execute(journal.update().values(finished_at=START + 120))
    change(stage, ended_at=None)

    for to_store in (1, 0):
        assert history.durations(stage.ledger, "", SPANS)[0] == {MEDIAN: 70, P95: 70}
        assert history.backlog(stage.ledger, "", SPANS) == [2, 1, 1]
        assert found(stage, unfinished_at=START + 100) == ids(pending, run)
        assert history.store_ends(stage.ledger) == to_store
    assert stage.rows(sa.select(runs.c.ended_at).order_by(runs.c.id)) == [(START + 120,), (None,)]


@tool(retries=1)
def flaky() -> str:
    raise RuntimeError("No luck")


def test_failures_count_retried_attempts_and_members_and_each_run_once(stage, monkeypatch):
    def submit(agent, **options):
        run = stage.submit(agent, **options)
        for _ in range(3):
            stage.work()
            stage.pass_time()
        return run

    member = make(call("flaky"), "Gave up", name="Bo", tools=[flaky])
    own = submit(make(call("flaky"), call("flaky"), "Gave up", tools=[flaky]), tags=["own"])
    team = submit(make(transfer("bo"), "Done", name="boss", team=[member]))
    down = submit(make(name="down", model=ScriptedModel(DOWN, id="flaky")))
    submit(make("Fine", name="fine"))
    until_now = Span(START, history.spans(stage.ledger, 60, 60)[-1].end)

    def commonest(tenant="", span=until_now):
        return failures.commonest(stage.ledger, tenant, span, 10)

    assert commonest() == {"tool": [("flaky", 2, 6)], "model": [("flaky", 1, 1)]}
    assert commonest("other") == commonest(span=SPANS[0]) == {"tool": [], "model": []}
    assert found(stage, failed_tool="flaky") == found(stage, failed_tool="flaky", since="1h") == ids(team, own)
    assert found(stage, failed_model="flaky") == ids(down)
    assert found(stage, failed_tool="flaky", before=team.run_id) == ids(own)
    assert found(stage, failed_tool="flaky", tag="own", text="gave UP", limit=1) == ids(own)
    assert found(stage, failed_tool="flaky", failed_model="flaky") == found(stage, failed_tool="flak") == []
    monkeypatch.setattr(search, "_PAGE", 1)
    assert stage.client.retry_all(failed_tool="flaky") == 0
    assert stage.client.retry_all(failed_model="flaky") == 1


@pytest.mark.parametrize("most_charges", [0, 100], ids=["busy", "quiet"])
def test_costs_agree_with_usage_and_go_by_the_time_of_the_request(stage, monkeypatch, most_charges):
    monkeypatch.setattr(search, "_MOST_CHARGES", most_charges)
    priced = make(name="priced", model=ScriptedModel("Done", price=Price(input=1000, output=1000)))
    unpriced = make(name="unpriced", model=ScriptedModel("Done", id="unheard-of"))
    early, late, unknown = lived(stage, 0, 1, priced), lived(stage, 1, 101, priced), lived(stage, 2, 150, unpriced)
    with stage.ledger.connect() as connection:
        ended_at = sa.select(runs.c.ended_at - 1).where(runs.c.id == charges.c.root).scalar_subquery()
        connection.execute(charges.update().values(at=ended_at))
    [first], [second] = (stage.client.usage(since=start, until=end, by="day") for start, end in SPANS[:2])

    assert first.cost > 0
    for _ in ("before the sweep", "after it"):
        costs = usage.costs(stage.ledger, "", [span.start for span in SPANS])
        assert costs == [(first.cost, 0), (second.known_cost, 1), (0, 0)]
        usage.sweep(stage.ledger)
    assert usage.costs(stage.ledger, "other", [START]) == [(0, 0)]
    charged = [found(stage, charged_since=start, charged_until=end) for start, end in SPANS]
    assert charged == [ids(early), ids(unknown, late), []]


def test_heartbeats_show_a_worker_of_an_earlier_release_and_one_that_has_fallen_silent(stage):
    for name, lease in ("gone", -4000), ("new", 600), ("old", 600), ("silent", -5):
        info = fleet.WorkerInfo(id=name, name=name, queues=["agents"], agents=[], version="v2", slots=8)
        fleet.join(stage.ledger, info, lease)
    with stage.ledger.connect() as connection:
        connection.execute(workers.update().filter_by(id="old").values(version=None, slots=None, heard_at=None))

    shown = [(each.name, each.slots, each.silence is None, each.is_alive) for each in fleet.heartbeats(stage.ledger)]
    assert shown == [("new", 8, False, True), ("old", None, True, True), ("silent", 8, False, False)]
