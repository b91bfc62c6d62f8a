"""Creating and revoking keys under running gateways, and what a gateway does when it can't tell."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import pytest
import sqlalchemy as sa
from starlette.testclient import TestClient

from agent_core.support.concurrency import in_thread
from agent_workers import Client, Settings, Unauthorized
from agent_workers.gateway import refusals, stored_keys
from agent_workers.ledger import keys
from agent_workers.ledger.database import Ledger
from agent_workers.ui import signin
from agent_workers.ui.app import create_app
from tests.support.gateway import NO_TLS, gates
from tests.support.waiting import wait_until

UNKNOWN = "aw_" + "0" * 48
CHAT = {"model": "held", "messages": [{"role": "user", "content": "Go"}]}


@pytest.fixture(autouse=True)
def prompt_checks(monkeypatch):
    monkeypatch.setattr(stored_keys, "FRESH_SECONDS", 0.05)
    monkeypatch.setattr(stored_keys, "_GAP_SECONDS", 0.01)
    monkeypatch.setattr(refusals, "_CHECK_SECONDS", 0.05)
    monkeypatch.setattr(stored_keys, "OUTAGE_SECONDS", 60)  # or a slow read would count as an outage


@pytest.fixture
def ledger(stack):
    return stack.gateway.app.state.backend.ledger


@pytest.fixture
def http(stack):
    with httpx.Client(base_url=stack.gateway.url, timeout=60, **NO_TLS) as http:
        yield http


@pytest.fixture
def own_ledger(tmp_path):
    """One that has never had a key."""
    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db")) as ledger:
        yield ledger


@pytest.fixture
def replica(stack):
    with ExitStack() as cleanup:

        def start(ledger, **settings):
            servers = stack.servers | {"database_url": ledger.engine.url.render_as_string(hide_password=False)}
            app = create_app(Settings(_env_file=None, **servers | settings))
            return cleanup.enter_context(TestClient(app, "http://127.0.0.1", client=("127.0.0.1", 1)))

        yield start


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def status(http, key=None, **headers):
    return http.get("/v1/runs", headers=headers | (bearer(key) if key else {})).status_code


def record_once(http):
    (stopped := threading.Event()).set()
    http.app.state.stored_keys.keep_on_record(stopped)


def test_a_new_key_works_at_once(http, ledger, tenant, monkeypatch):
    monkeypatch.setattr(stored_keys, "FRESH_SECONDS", 3600)
    assert status(http, UNKNOWN) == 401
    assert status(http, keys.create(ledger, tenant.name, "ann", "viewer")) == 200


def test_a_revocation_reaches_every_replica_and_sign_in_and_outlasts_the_name(http, ledger, tenant, replica):
    key, other = keys.create(ledger, tenant.name, "ann", "viewer"), replica(ledger)
    http.post("/ui/sign-in", data={"key": key})
    other.cookies.update(dict(http.cookies))

    def statuses():
        return [(status(each, key), each.get("/ui", follow_redirects=False).status_code) for each in (http, other)]

    assert statuses() == [(200, 200)] * 2
    keys.revoke(ledger, tenant.name, "ann")
    keys.create(ledger, tenant.name, "ann", "admin")
    wait_until(lambda: statuses() == [(401, 303)] * 2)
    assert http.post("/ui/sign-in", data={"key": key}).status_code == 403


def test_a_cookie_cannot_be_prolonged_or_made_from_what_the_ledger_holds(http, ledger, tenant):
    key = keys.create(ledger, tenant.name, "ann", "admin")
    [(name, cookie)] = http.post("/ui/sign-in", data={"key": key}).cookies.items()
    [stored] = [each for each in keys.listed(ledger) if each.tenant == tenant.name]
    proof, later = cookie.partition("-")[0], str(int(time.time()) + 10**6)
    made = [
        f"{proof}-{signin._signed_cookie(stored.signer, '1000')}",
        *(f"{proof}-{signin._signed_cookie(known, later)}" for known in (proof, stored.proof_hash)),
        *(f"{known}-{signin._signed_cookie(stored.signer, later)}" for known in (stored.signer, stored.proof_hash)),
    ]
    http.cookies.clear()

    assert key.removeprefix("aw_") not in cookie + stored.digest
    assert http.get("/ui", headers={"Cookie": f"{name}={cookie}"}).status_code == 200
    assert {http.get("/ui", headers={"Cookie": f"{name}={each}"}).status_code for each in made} == {303}
    assert {status(http, each) for each in (cookie, proof, stored.digest, stored.signer)} == {401}


def test_a_revocation_ends_open_streams_and_waits_but_not_their_runs(stack, http, ledger, tenant):
    key, run = keys.create(ledger, tenant.name, "ann", "admin"), tenant.client().submit("held", "Go")
    http.headers = bearer(key)
    with Client(url=stack.gateway.url, api_key=key) as client:
        events = in_thread(lambda: list(client.get(run.run_id).events()))
        wait = in_thread(lambda: http.get(f"/v1/runs/{run.run_id}?wait=600"))
        chat = in_thread(lambda: http.post("/v1/chat/completions", json=CHAT))
        chunks = in_thread(lambda: http.post("/v1/chat/completions", json=CHAT | {"stream": True}))
        wait_until(lambda: stack.gateway.watches() == 4)

        keys.revoke(ledger, tenant.name, "ann")

        assert isinstance(events.exception(60), Unauthorized)
    assert wait.result(60).status_code == 401
    assert chat.result(60).json()["error"]["code"] == "unauthorized"
    assert "has been revoked" in chunks.result(60).text.splitlines()[-2]
    wait_until(lambda: stack.gateway.watches() == 0)
    for each in tenant.client().list():
        gates[each.run_id].set()
        assert each.result().content == "Before. After."


def test_a_key_that_is_revoked_while_its_body_arrives_does_nothing(http, ledger, tenant):
    key = keys.create(ledger, tenant.name, "ann", "admin")
    http.post("/ui/sign-in", data={"key": key})
    revoked, begun = threading.Event(), threading.Barrier(3)

    def send(path, kind, body):
        def slowly():
            yield body[:1]
            begun.wait(60)
            revoked.wait(60)
            yield body[1:]

        return in_thread(lambda: http.post(path, content=slowly(), headers={"Content-Type": kind, **bearer(key)}))

    api = send("/v1/runs", "application/json", b'{"agent": "echo", "message": "Hi"}')
    form = send("/ui/try", "application/x-www-form-urlencoded", b"agent=echo&message=Hi")
    begun.wait(60)
    assert status(http, key) == 200
    keys.revoke(ledger, tenant.name, "ann")
    wait_until(lambda: status(http, key) == 401)
    revoked.set()

    assert (api.result(60).status_code, form.result(60).status_code) == (401, 403)
    assert tenant.client().list() == []


def test_a_silent_database_ends_the_waits_of_stored_keys_only(stack, http, ledger, tenant, monkeypatch):
    key, run = keys.create(ledger, tenant.name, "ann", "viewer"), tenant.client().submit("held", "Go")
    path, answering, stamp = f"/v1/runs/{run.run_id}?wait=600", threading.Event(), keys.stamp
    stored, from_settings = (in_thread(lambda k=k: http.get(path, headers=bearer(k))) for k in (key, tenant.key))
    wait_until(lambda: stack.gateway.watches() == 2)

    monkeypatch.setattr(stored_keys, "OUTAGE_SECONDS", 0.1)
    monkeypatch.setattr(keys, "stamp", lambda ledger: answering.wait(60) and stamp(ledger))

    assert stored.result(60).status_code == 503
    gates[run.run_id].set()
    assert from_settings.result(60).json()["status"] == "COMPLETED"
    answering.set()
    assert status(http, key) == 200


def test_wrong_keys_share_their_reads(stack, http, monkeypatch):
    copy, asked, reads = stack.gateway.app.state.stored_keys, [], []
    copy.read().result(60)  # An earlier test may have left one under way.
    find, stamp = copy.find, keys.stamp

    def stamp_once_all_have_asked(ledger):
        reads.append(1)
        wait_until(lambda: len(asked) == 30, 60)
        return stamp(ledger)

    monkeypatch.setattr(keys, "stamp", stamp_once_all_have_asked)
    assert (status(http, "not-of-our-form"), reads) == (401, [])

    monkeypatch.setattr(copy, "find", lambda proof: asked.append(proof) or find(proof))
    with ThreadPoolExecutor(30) as pool:
        assert set(pool.map(lambda number: status(http, f"aw_{number:048}"), range(30))) == {401}
    assert 1 <= len(reads) <= 3


def test_a_wrong_key_waits_out_the_gap_between_two_reads(http, monkeypatch):
    monkeypatch.setattr(stored_keys, "_GAP_SECONDS", 0.3)
    began = time.monotonic()
    assert [status(http, UNKNOWN), status(http, UNKNOWN)] == [401, 401]
    assert time.monotonic() - began >= 0.3


def test_without_its_database_a_gateway_admits_only_the_keys_in_its_settings(replica, closed_port):
    with closing(Ledger(f"postgresql://me@127.0.0.1:{closed_port}/db")) as away:
        keyed, keyless = replica(away, api_keys={"acme": "a"}), replica(away)

    assert [keyed.get("/metrics", headers=bearer(key)).status_code for key in ("a", "b", UNKNOWN)] == [200, 401, 503]
    assert [keyless.get(path).status_code for path in ("/metrics", "/ui/sign-in", "/healthz")] == [503, 503, 200]


def test_the_first_key_closes_a_gateway_for_good(own_ledger, replica):
    running = replica(own_ledger)
    run_id = running.post("/v1/runs", json={"agent": "nobody", "message": "Hi"}).json()["run_id"]
    wait = in_thread(lambda: running.get(f"/v1/runs/{run_id}?wait=600"))
    wait_until(lambda: running.app.state.backend.shared.hub._watches)
    assert [status(running), status(running, UNKNOWN), status(running, Host="gateway.test")] == [200, 401, 403]

    key = keys.create(own_ledger, "acme", "ann", "admin")
    assert wait.result(60).status_code == 401
    assert [status(running), status(running, key, Host="gateway.test")] == [401, 200]

    keys.revoke(own_ledger, "acme", "ann")
    wait_until(lambda: status(running, key) == 401)
    for http in (running, replica(own_ledger)):
        assert (status(http), http.get("/ui").url.path) == (401, "/ui/sign-in")


def test_a_gateway_stays_closed_when_its_ledger_is_emptied_and_tells_later_ones(own_ledger, replica):
    key, running = keys.create(own_ledger, "acme", "ann", "admin"), replica(own_ledger)
    assert status(running, key) == 200

    with own_ledger.connect() as connection:
        for view in sa.inspect(connection).get_view_names():
            connection.exec_driver_sql(f"DROP VIEW {view}")
        for table in sa.inspect(connection).get_table_names():
            connection.exec_driver_sql(f"DROP TABLE {table}")

    wait_until(lambda: status(running, key) == 401)
    assert status(running) == 401
    record_once(running)
    assert status(replica(own_ledger)) == 401


def test_only_a_gateway_that_has_had_keys_leaves_a_record(own_ledger, replica):
    record_once(keyless := replica(own_ledger))
    assert status(keyless) == 200

    record_once(replica(own_ledger, api_keys={"acme": "a"}))
    wait_until(lambda: status(keyless) == 401)
    assert keys.listed(own_ledger, with_revoked=True) == []
