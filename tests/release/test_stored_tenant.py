"""What releases from 0.2.0 on store beyond plain runs: the tenant `acme`, with its waits, cuts, forks and bill."""

import pytest

from agent_core import RunStatus
from agent_workers import Client, Settings
from agent_workers.errors import Unauthorized
from agent_workers.testing import embedded
from tests.release import acme, agents
from tests.release.restore import LEDGERS, restored, sql
from tests.support.gateway import Gateway
from tests.support.waiting import wait_until

STATUSES = {
    RunStatus.pending: {"scheduled", "queued"},
    RunStatus.running: {"sleep", "member", "signal", "timeout", "children", "compacted", "mail", "parts", "exact"},
    RunStatus.paused: {"confirm", "expiry"},
    RunStatus.completed: {"files", "celery", "window"},
    RunStatus.cancelled: {"cancelled"},
}
WAITS = {
    "sleep": {("sleep", None)},
    "member": {("sleep", None)},
    "signal": {("signal", "price:tea")},
    "timeout": {("signal", "never")},
    "children": {("child", "purchase"), ("signal", "price:milk"), ("signal", "price:rice")},
    "scheduled": {("start", None)},
}


@pytest.fixture(params=[path for path in LEDGERS if not path.name.startswith("0.1.0")], ids=lambda path: path.stem)
def url(request, tmp_path):
    url = restored(request.param, request, tmp_path)
    sql(url, "update aw_signals set expires_at = 1e11")  # or they would be gone a week after the recording
    return url


def approved(run):
    asked = run.result(60).tools_requiring_confirmation
    for each in asked:
        each.confirmed = True
    return run.resume(asked).result(60)


def test_it_is_read_whole_through_a_gateway_with_a_stored_key(url, redis_url):
    servers = {"database_url": url, "redis_url": redis_url}
    with (
        Gateway(Settings(_env_file=None, **servers)) as gateway,
        Client(url=gateway.url, api_key=acme.KEYS["ann"]) as client,
        Client(url=gateway.url, api_key=acme.KEYS["revoked"]) as revoked,
        Client(**servers, tenant=acme.TENANT) as direct,
    ):
        runs = {run.run_id: run for run in client.list()}
        originals = [run for run in runs.values() if not run.forked_from]
        assert {status: {run.run_id for run in originals if run.status() is status} for status in STATUSES} == STATUSES
        waits = {name: {(wait.kind, wait.key) for wait in run.waiting_for()} for name, run in runs.items()}
        assert {name: found for name, found in waits.items() if found} == WAITS
        assert {(run.forked_from, run.forked_at) for run in runs.values() if run.forked_from} == {
            ("exact", 2),
            ("files", 2),
        }
        assert "compact" in [step.kind for step in runs["compacted"].steps()]
        assert [asked.question for asked in runs["confirm"].result().tools] == ["Buy jam for 3?"]
        assert runs["celery"].result().content == "From Celery"
        calls = [(event.event, event.tool.tool_args) for event in runs["window"].events() if event.tool]
        assert calls == [(f"ToolCall{what}", {"item": n}) for n in (5, 6, 7) for what in ("Started", "Completed")]

        for name in ("files", *runs["files"].forks):
            [file] = runs[name].result().files
            assert (file.filename, file.content) == (acme.REPORT.filename, acme.REPORT.content)
            assert [event.event for event in runs[name].events()][-1] == "RunCompleted"
        assert runs["files"].result().tools[0].confirmed_by == "ann"
        assert "Published" in str(runs["files"].export())

        bill = {row.key: row for row in client.usage(by="user")}
        used = [each for run in runs.values() for each in run.usage().values()]
        assert bill["bo"].runs == 2
        assert sum(row.cost for row in bill.values()) == pytest.approx(sum(each.cost for each in used))
        assert sum(row.input_tokens for row in bill.values()) == sum(each.input_tokens for each in used) > 0

        assert direct.set_limits().model_dump() == acme.LIMITS
        with pytest.raises(Unauthorized, match="admin"):
            client.submit("echo", "A viewer may not")
        with pytest.raises(Unauthorized):
            revoked.list()


def test_each_unfinished_run_ends_and_repeats_nothing_that_was_committed(url, prompt_sweeper):
    agents.may_finish.set()
    acme.performed.clear()
    sql(url, "update aw_steps set until = 0 where until is not null")
    with embedded(acme.on_workers(), database_url=url, tenant=acme.TENANT) as client:

        def answer(run_id):
            return client.get(run_id).result(60).content

        for price, item in enumerate(["tea", "milk", "rice"], start=10):
            client.signal(f"price:{item}", price)
        assert approved(client.get("confirm")).content == {"asked": "asked for jam", "price": 3, "bought": True}
        assert approved(client.get("signal")).content == {"asked": "asked for tea", "price": 10, "bought": True}
        while (basket := approved(client.get("children"))).is_paused:
            pass
        assert basket.content == [11, 12, 1]

        assert answer("sleep") == answer("member").strip() == "yawned and slept"
        assert answer("timeout") is False
        wait_until(lambda: client.get("expiry").status() is RunStatus.completed, 60, "the question to expire")
        assert answer("expiry") is False
        assert [answer(name) for name in ("scheduled", "queued")] == ["Later", "Next"]
        assert answer("mail").endswith("held | One more thing")

        assert answer("parts") == "True None"
        assert [answer(name) for name in ("exact", *client.get("exact").forks)] == ["True (1, 2)"] * 2
        assert client.get("parts").fork(at=1).result(60).content == "True None"
        slid = client.get("window").fork(at=2).result(60)  # which undoes two shifts of a list
        assert [call.result for call in slid.tools] == ["[3, 4, 5, 6]", "[4, 5, 6, 7]"]

        compacted = client.get("compacted").result(60)
        assert [call.result for call in compacted.tools] == [*(f"page {n}: {acme.PAGE}" for n in range(4)), "held"]
        assert "page 0: " not in compacted.content  # which is what the model was shown
        assert "page 3: " in compacted.content

        assert {run.status() for run in client.list()} == {RunStatus.completed, RunStatus.cancelled}
        assert sorted(acme.performed) == ["asked for salt", "hoarded"]  # the last child's step, and the new fork's
