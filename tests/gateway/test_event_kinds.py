"""Clients of 0.1.0 never see a kind of event that they don't know, and today's skip those that they don't."""

import json
import re
from itertools import islice

import pytest
import sqlalchemy as sa

from agent_core import Agent, RunEvent, RunResponseEvent
from agent_core.testing import ScriptedModel
from agent_workers.client.connection import _Outage, _Reader
from agent_workers.event_kinds import KINDS_OF_0_1_0
from agent_workers.ledger.tables import journal
from agent_workers.testing import embedded
from agent_workers.transport.streams import wire
from tests.support.drivers import reasoning_in
from tests.support.gateway import gates

FUTURE = {"event": "RunTeleported", "id": "1.0"}


@pytest.fixture
def started_is_new(monkeypatch):
    """Pretends that RunStarted was added after 0.1.0."""
    for module in ("ledger.codec", "transport.streams.wire", "transport.streams.journal", "gateway.events"):
        monkeypatch.setattr(f"agent_workers.{module}.KINDS_OF_0_1_0", KINDS_OF_0_1_0 - {"RunStarted"})


@pytest.mark.usefixtures("started_is_new")
def test_a_later_kind_is_stored_apart_and_sent_over_http_only_on_request(tenant, http):
    with tenant.client() as client:
        run = client.submit("echo", "Hi")
        events = list(run.events())
        assert events[0].event is RunEvent.run_started
        assert list(run.events(after=events[0].id)) == events[1:]
    path = f"/v1/runs/{run.run_id}/events"
    assert "RunStarted" not in http.get(path).text
    assert "RunStarted" in http.get(path, headers={"Event-Kinds": "all"}).text


@pytest.mark.usefixtures("started_is_new")
def test_a_later_kind_is_nowhere_that_a_direct_client_of_the_first_release_looks():
    with embedded(Agent(name="a", model=ScriptedModel("Hello"))) as client:
        assert next(client.submit("a", "Hi").events()).event is RunEvent.run_started
        with client._backend.ledger.connect() as connection:
            assert "RunStarted" not in str(connection.execute(sa.select(journal.c.events)).all())

    live = wire.Live(1, 2, 1, 0, RunResponseEvent(event=RunEvent.run_started))
    fields = {name.encode(): str(value).encode() for name, value in wire.pack_live(live).items()}
    assert wire.unpack(fields) == live
    assert (b"live" in fields, json.loads(fields[b"entry"])[0]) == (False, 0)
    assert wire.unpack(fields | {b"event": json.dumps(FUTURE).encode()}).number == 0


def test_reasoning_streams_live_but_only_to_readers_who_ask_for_later_kinds(tenant, http):
    with tenant.client() as client:
        run = client.submit("thinker", tenant.name, stream=True)
        seen = list(islice(run.events(), 2))
        assert reasoning_in(seen) == "Wrong start"
        gates[tenant.name].set()
        assert reasoning_in(seen + list(run.events(after=seen[-1].id))) == "Second thoughts"
    path = f"/v1/runs/{run.run_id}/events"
    assert not re.search(r"event: Reasoning|id: .*r", http.get(path).text)
    assert "event: ReasoningContent" in http.get(path, params={"kinds": "all"}).text


def test_todays_clients_skip_the_events_and_records_of_a_later_release():
    with embedded(Agent(name="a", model=ScriptedModel("Hello"))) as client:
        run = client.submit("a", "Hi")
        before, answer = list(run.events()), run.result()
        records = json.dumps([{"kind": "teleport"}, {"kind": "kept", "event": FUTURE}])[:-1] + ","
        later = {
            "all_events": sa.func.replace(journal.c.events, "}]", "}," + json.dumps(FUTURE) + "]"),
            "records": records + sa.func.substr(journal.c.records, 2, type_=sa.Text),
        }
        with client._backend.ledger.connect() as connection:
            connection.execute(journal.update().values(**later))
        assert (list(run.events()), run.result()) == (before, answer)

    over_http = _Reader(None, _Outage("the gateway", 0))
    assert over_http.take(f"data: {json.dumps(FUTURE)}") + over_http.take("") == []
    assert over_http.params == {"after": "1.0"}
