from datetime import UTC, datetime, timedelta

import pytest

from agent_workers.client import direct
from tests.client.pairs import two_clients
from tests.support.waiting import wait_until


@two_clients
def test_runs_are_found_retried_and_cancelled_by_the_same_filters(client, stack, tenant, monkeypatch):
    monkeypatch.setattr(direct, "PART_SECONDS", 0)  # so that each run takes a request of its own
    phrase, hour = f"{tenant.name} & Ü+50%\n", timedelta(hours=1)
    failed = client.submit_many("flaky", [f"{phrase}1", f"{phrase}2"])
    later = client.submit_many("echo", [phrase, "Another"], start_at=hour)
    wait_until(lambda: len(client.list(status="error")) == 2)
    filters = {"text": phrase.lower(), "since": hour, "until": datetime.now(UTC) + hour}

    assert [len(client.list(**filters | change)) for change in ({}, {"until": "1h"}, {"version": "v0"})] == [3, 0, 0]
    assert stack.new_tenant().client().retry_all(**filters) == 0
    assert [len(client.list(**each)) for each in ({"unfinished_at": filters["until"]}, {"failed_tool": "x"})] == [2, 0]
    assert client.retry_all(**filters, failed_model="scripted") == 2
    assert [run.result().content for run in failed] == ["Mended."] * 2
    assert len(client.list(charged_since=hour, charged_until=filters["until"])) == 2
    assert client.cancel_all(**filters, unfinished_at=filters["until"]) == 1
    assert [run.status().name for run in later] == ["cancelled", "pending"]


def test_a_filter_that_is_empty_or_wrong_is_refused(connect, tenant):
    client = connect(**tenant.direct)
    for act in client.retry_all, client.cancel_all:
        for filters in {}, {"agent": None}, {"text": " "}, {"status": "error", "version": ""}:
            with pytest.raises(ValueError, match="empty"):
                act(**filters)
        with pytest.raises(TypeError, match="limit"):
            act(status="error", limit=5)
        with pytest.raises(ValueError, match="since must be a date"):
            act(since="yesterday")


def test_the_routes_refuse_the_same(tenant):
    http = tenant.http()
    wrong = [
        {},
        {"tag": None},
        {"text": ""},
        {"tags": "x"},
        {"status": "odd"},
        {"tag": "x", "after": "1.0:" + "9" * 19},
    ]
    assert {http.post(f"/v1/runs/{verb}", json=body).status_code for verb in ("retry", "cancel") for body in wrong} == {
        422
    }
    assert http.post("/v1/runs/cancel", json={"since": "2h", "until": 1700000000, "waiting": True}).json() == {
        "count": 0,
        "next": None,
    }
    assert "until must be a date" in http.get("/v1/runs", params={"until": "soon"}).json()["detail"]
