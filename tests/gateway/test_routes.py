"""The gateway as a caller without our client sees it."""

import json
import socket
from functools import partial
from itertools import takewhile

import httpx
import pytest

from agent_workers import Client, TooManyRuns
from agent_workers.gateway import sse
from agent_workers.transport.embedded_redis import fake_redis
from agent_workers.transport.streams import followers, poller
from tests.support.gateway import NO_TLS, STORY, gates
from tests.support.waiting import wait_until

JSON = {"Content-Type": "application/json"}


def start(http, agent, message="Go", **options):
    response = http.post("/v1/runs", json={"agent": agent, "message": message, **options})
    assert response.status_code == 202, response.text
    return response.headers["location"]


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


def frames(text):
    blocks = [block for block in text.split("\n\n") if block and not block.startswith(":")]
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]


def test_a_run_is_accepted_then_awaited(http):
    accepted = http.post("/v1/runs", json={"agent": "echo", "message": "Hi", "session_id": "s"})

    assert (accepted.status_code, accepted.json()["session_id"], accepted.json()["status"]) == (202, "s", "PENDING")
    run = http.get(f"/v1/runs/{accepted.json()['run_id']}?wait=30").json()
    assert (run["status"], run["content"], run.get("error")) == ("COMPLETED", "Hi", None)


def test_a_failed_run_has_an_error_with_a_code_and_a_message(http, tenant):
    run = http.get(start(http, "flaky", f"Fail for {tenant.name}"), params={"wait": 30}).json()

    assert (run["status"], run["error"]) == ("ERROR", {"code": "model_quota", "message": "No credit is left."})


def test_an_idempotency_key_in_a_header_covers_a_run_or_a_batch(http):
    def send(path, key, **body):
        return http.post(path, json={"agent": "echo", **body}, headers={"Idempotency-Key": key})

    assert len({send("/v1/runs", "k", message="Hi").json()["run_id"] for _ in range(2)}) == 1
    assert problem(send("/v1/runs", "k", message="Bye")) == (409, "conflict")
    assert problem(send("/v1/runs", "k", message="Hi", idempotency_key="other")) == (422, "invalid_request")
    for _ in range(2):
        assert send("/v1/runs/batch", "b", items=["One", {"message": "Two"}]).status_code == 202
    assert len(http.get("/v1/runs").json()["items"]) == 3


def test_a_list_names_its_next_page_until_the_last(http):
    http.post("/v1/runs/batch", json={"agent": "echo", "items": list("abcd")})

    first = http.get("/v1/runs?limit=2").json()
    second = http.get("/v1/runs", params={"limit": 2, "before": first["next"]}).json()

    assert [run["message"] for run in first["items"] + second["items"]] == list("dcba")
    assert second["next"] is None


def test_a_misspelt_filter_is_refused_and_not_left_out(http):
    for path in ("/v1/runs", "/v1/sessions", "/v1/agents/notes/memories"):
        refused = http.get(path, params={"user": "ann"})

        assert problem(refused) == (422, "invalid_request")
        assert "user_id" in refused.json()["detail"]


def test_the_gateways_own_address_leads_to_its_pages(http):
    assert http.get("/").headers["location"] == "/ui"


def test_agents_are_listed_without_their_queues_limits_or_users(http):
    shown = {name for agent in http.get("/v1/agents").json()["items"] for name in agent}

    assert shown == {"name", "stream", "stream_intermediate_steps", "show_tool_calls", "markdown"}


def test_another_replica_goes_on_from_the_last_event_id(stack, tenant, http):
    replica = stack.another_gateway(api_keys={tenant.name: tenant.key})
    path = f"{start(http, 'story')}/events"
    whole = frames(http.get(path).text)
    assert all(json.loads(frame["data"])["event"] == frame["event"] for frame in whole)

    for seen in range(1, len(whole) + 1):
        rest = http.get(replica.url + path, headers={"Last-Event-ID": whole[seen - 1]["id"]})
        assert [frame["id"] for frame in frames(rest.text)] == [frame["id"] for frame in whole[seen:]]
    tokens = [json.loads(frame["data"])["content"] for frame in whole if frame["event"] == "RunResponseContent"]
    assert "".join(tokens) == STORY


def test_a_run_and_its_last_event_say_when_the_token_limit_cut_the_answer(tenant, http):
    path = start(http, "wordy", run_id="cut", stream_intermediate_steps=True)

    assert json.loads(whole_stream(http, path)[-1]["data"])["finish_reason"] == "length"
    assert http.get(path).json()["finish_reason"] == "length"
    assert tenant.client().get("cut").result().finish_reason == "length"


def whole_stream(http, path):
    return frames(http.get(f"{path}/events").text)


def reconnect(http, path, frame):
    """As a browser's EventSource does."""
    return http.get(f"{path}/events", headers={"Last-Event-ID": frame["id"]})


@pytest.mark.parametrize("agent", ["echo", "flaky"])
def test_a_browser_that_has_had_the_end_is_told_to_stop_and_our_clients_are_not(tenant, http, agent):
    path = start(http, agent, f"Browser of {tenant.name}")
    *_, before, last = whole_stream(http, path)

    assert frames(reconnect(http, path, before).text) == [last]
    stop = reconnect(http, path, last)
    assert (stop.status_code, stop.headers["cache-control"]) == (204, "no-store")
    ours = http.get(f"{path}/events", params={"after": last["id"]})
    assert (ours.status_code, ours.text) == (200, f"id: {last['id']}\n\n: end\n")
    assert list(tenant.client().get(path.rpartition("/")[2]).events(after=last["id"])) == []


def test_a_browser_keeps_asking_during_a_pause_and_so_gets_the_rest(http):
    path = start(http, "refunds")
    paused = whole_stream(http, path)[-1]
    assert reconnect(http, path, paused).text == ": end\n"

    http.post(f"{path}/cancel")

    [cancelled] = frames(reconnect(http, path, paused).text)
    assert cancelled["event"] == "RunCancelled"


def test_a_browser_is_told_to_stop_even_if_no_worker_stores_the_cancellation(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(followers, "_CANCEL_GRACE", 0.01)
    monkeypatch.setattr(poller, "_FIRST_POLL_SECONDS", 0.01)
    with fake_redis() as redis_url:
        idle = stack.another_gateway(database_url=f"sqlite:///{tmp_path}/idle.db", redis_url=redis_url)
        with httpx.Client(base_url=idle.url, timeout=60, **NO_TLS) as http:
            http.post(f"{(path := start(http, 'echo'))}/cancel")
            [cancelled] = whole_stream(http, path)

            assert reconnect(http, path, cancelled).status_code == 204


def test_a_quiet_stream_beats_and_leaving_frees_it_but_not_the_run(stack, http, monkeypatch):
    monkeypatch.setattr(sse, "HEARTBEAT_SECONDS", 0.05)
    path = start(http, "held", run_id="quiet")

    with http.stream("GET", f"{path}/events") as response:
        lines = response.iter_lines()
        list(takewhile(lambda line: line != "event: ToolCallStarted", lines))
        assert any(line.startswith(": ping") for line in lines)
        assert response.headers["x-accel-buffering"] == "no"
        wait_until(lambda: stack.gateway.watches() == 1)
    with pytest.raises(httpx.ReadTimeout):
        http.get(f"{path}?wait=3600", timeout=httpx.Timeout(30, read=0.3))

    wait_until(lambda: stack.gateway.watches() == 0, what="the gateway to let go")
    gates["quiet"].set()
    assert http.get(f"{path}?wait=30").json()["status"] == "COMPLETED"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"agent": "echo",', 400, "isn't JSON"),
        (b'{"agent": "echo", "message": "\xff"}', 400, "isn't JSON"),
        (b'{"agent": "echo", "timeout": NaN}', 400, "isn't JSON"),
        (b'{"agent": "echo", "metadata": {"n": 1e999}}', 400, "too large"),
        (b"[" * 100_000, 413, "MAX_JSON_DEPTH"),
        (b'{"message": "Hi"}', 422, "agent: Field required"),
        (b'{"agent": "echo", "self": 1}', 422, "self: Extra inputs"),
        (b'{"agent": "echo", "files": [{"filepath": "notes.txt"}]}', 422, "never opens"),
        (b'{"agent": "echo", "images": [{"content": "not base64"}]}', 422, "images.0.content"),
        (b'{"agent": "ecko"}', 404, "known: "),
    ],
    ids=range(10),
)
def test_a_bad_body_is_refused_with_its_cause(http, body, status, words):
    response = http.post("/v1/runs", content=body, headers=JSON)

    assert problem(response)[0] == status
    assert words in response.json()["detail"]


def test_a_bad_signal_message_or_start_is_refused_with_its_cause(http):
    messages = f"{start(http, 'refunds')}/messages"
    cases = [
        ("/v1/signals", {"value": 1}, 422, "key: Field required"),
        ("/v1/signals", {"key": ""}, 422, "key"),
        ("/v1/signals", {"key": "k" * 256}, 422, "255"),
        ("/v1/signals", {"key": "a\0"}, 422, "key"),
        ("/v1/signals", {"key": "k", "tenant": "other"}, 422, "tenant: Extra inputs"),
        ("/v1/signals", {"key": "k", "value": "x" * 1_000_001}, 413, "MAX_MESSAGE_BYTES"),
        (messages, {}, 422, "message: Field required"),
        (messages, {"message": None}, 422, "no message"),
        (messages, {"message": 7}, 422, "message"),
        (messages, {"message": {"role": "user", "files": [{"filepath": "notes.txt"}]}}, 422, "never opens"),
        (messages, {"message": "x" * 1_000_001}, 413, "MAX_MESSAGE_BYTES"),
        ("/v1/runs", {"agent": "echo", "message": 7}, 422, "message"),
        ("/v1/runs", {"agent": "echo", "start_at": "soon"}, 422, "start_at"),
        ("/v1/runs", {"agent": "echo", "start_at": 60}, 422, "start_at"),
        ("/v1/runs", {"agent": "echo", "start_at": "-PT1H"}, 422, "start_at"),
        ("/v1/runs", {"agent": "echo", "start_at": "PT1H", "on_busy": "steer"}, 422, "on_busy"),
    ]
    for path, body, status, words in cases:
        response = http.post(path, json=body)
        assert (response.status_code, words in response.json().get("detail", "")) == (status, True), response.text
    assert problem(http.get("/v1/runs?waiting=perhaps")) == (422, "invalid_request")


def test_other_mistakes_are_problems_too(http):
    assert problem(http.post("/v1/runs", data={"agent": "echo"})) == (415, "unsupported_media_type")
    assert problem(http.get("/v1/nothing")) == (404, "no_such_route")
    assert problem(http.put("/v1/runs")) == (405, "method_not_allowed")
    assert problem(http.get("/v1/runs/nope/events")) == (404, "unknown_run")
    assert problem(http.get("/v1/runs?status=sleepy")) == (422, "invalid_request")


def test_a_body_saved_with_a_byte_order_mark_is_read(http):
    body = '{"agent": "echo",\r\n"message": "Hi"}\r\n'.encode("utf-8-sig")

    assert http.post("/v1/runs", content=body, headers=JSON).status_code == 202


@pytest.mark.parametrize(
    ("headers", "sent", "status"),
    [
        ("Authorization: Bearer k\r\nContent-Length: 999999999", b"", b"413"),
        ("Authorization: Bearer k\r\nTransfer-Encoding: chunked", b"20000\r\n" + b" " * 0x20000 + b"\r\n", b"413"),
        ("Authorization: Bearer wrong\r\nContent-Length: 1000", b"", b"401"),
    ],
    ids=["declared", "chunked", "wrong key"],
)
def test_a_body_is_refused_before_it_has_all_been_sent(stack, headers, sent, status):
    gateway = stack.another_gateway(api_keys={"a": "k"}, max_media_bytes=1000, max_message_bytes=1000)

    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as caller:
        head = f"POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}\r\n\r\n"
        caller.sendall(head.encode() + sent)

        assert caller.recv(100).split()[1] == status


def test_a_tenant_with_too_many_pending_runs_must_wait(stack):
    gateway = stack.another_gateway(api_keys={"busy": "b", "calm": "c"}, max_pending_runs=2)
    with Client(url=gateway.url, api_key="b") as busy, Client(url=gateway.url, api_key="c") as calm:
        first = busy.submit("held", "Go", session_id="s")
        wait_until(lambda: first.status() == "RUNNING")
        queued = [busy.submit("echo", "Hi", session_id="s", idempotency_key=key) for key in "ab"]

        with pytest.raises(TooManyRuns, match="MAX_PENDING_RUNS"):
            busy.submit("echo", "One more")
        refused = httpx.post(
            f"{gateway.url}/v1/runs",
            json={"agent": "echo"},
            headers={"Authorization": "Bearer b"},
            timeout=60,
            **NO_TLS,
        )
        assert (problem(refused), refused.headers["retry-after"]) == ((429, "too_many_runs"), "5")
        assert busy.submit("echo", "Hi", session_id="s", idempotency_key="a").run_id == queued[0].run_id
        with pytest.raises(TooManyRuns):
            calm.submit_many("echo", list("abc"))
        assert calm.submit("echo", "Hi").result().content == "Hi"

        first.cancel()
        queued[-1].result()
        assert busy.submit("echo", "Room").result().content == "Room"


def test_readiness_needs_the_database_but_only_reports_redis(stack, closed_port):
    no_redis = stack.another_gateway(redis_url=f"redis://127.0.0.1:{closed_port}")
    no_database = stack.another_gateway(database_url=f"postgresql://me:secret@127.0.0.1:{closed_port}/db")
    get = partial(httpx.get, timeout=60, **NO_TLS)

    assert get(f"{stack.gateway.url}/readyz").json() == {"status": "ok", "redis": True}
    assert get(f"{no_redis.url}/readyz").json() == {"status": "degraded", "redis": False}
    assert get(f"{no_database.url}/healthz").status_code == 200
    for path in ("/readyz", "/v1/runs"):
        response = get(no_database.url + path)
        assert problem(response) == (503, "unavailable")
        assert str(closed_port) not in response.text
    with Client(url=no_redis.url) as client:
        assert client.submit("echo", "Late").result(60).content == "Late"
