"""How open streams end before their runs do, and what lets a gateway hold many."""

import asyncio
import re
import sys
import time
import weakref
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from agent_core.support.concurrency import in_thread
from agent_workers.gateway import refusals, sse
from agent_workers.gateway.redaction import Redaction
from agent_workers.gateway.roles import Caller
from tests.support.gateway import NO_TLS, gates
from tests.support.waiting import wait_until

STREAMED = {"stream": True, "stream_intermediate_steps": True}
SERVE_WITH_LIMITS = """
import resource
from agent_workers.cli.serve import serve

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 500))
serve(port=0)
"""


def test_a_tokens_streams_and_waits_end_when_it_expires(stack, tenant, monkeypatch):
    client = tenant.client()
    run = client.submit("held", "Go", user_id="ann")

    def get(path, seconds):
        headers = {"Authorization": f"Bearer {client.token(user_id='ann', agents=['held'], seconds=seconds)}"}
        url = f"{stack.gateway.url}/v1/runs/{run.run_id}{path}"
        return in_thread(lambda: httpx.get(url, headers=headers, timeout=60, **NO_TLS))

    stream, wait, lasting = get("/events", 600), get("?wait=600", 600), get("/events", 6000)
    wait_until(lambda: stack.gateway.watches() == 3)
    monkeypatch.setattr(refusals, "time", SimpleNamespace(time=lambda: time.time() + 601))

    assert wait.result(60).json()["detail"] == "That token has expired."
    assert ": end" not in stream.result(60).text
    gates[run.run_id].set()
    assert lasting.result(60).text.endswith(": end\n")


@pytest.mark.parametrize("path", ["/v1/runs/{}/events", "/v1/agents/held/ai-sdk/chat/stream"])
def test_a_quiet_stream_keeps_none_of_its_events(stack, tenant, monkeypatch, path):
    def redact(self, event):
        passed.extend(map(weakref.ref, (event, redacted := plain(self, event))))
        return redacted

    passed, plain, client = [], Redaction.event, tenant.client()
    monkeypatch.setattr(Redaction, "event", redact)
    headers = {"Authorization": f"Bearer {client.token(user_id='ann', agents=['held'])}"}
    with httpx.Client(base_url=stack.gateway.url, headers=headers, timeout=60, **NO_TLS) as http:
        first, second = (
            http.post("/v1/runs", json={"agent": "held", "message": "Go", "session_id": "chat", **STREAMED}).json()[
                "run_id"
            ]
            for _ in range(2)
        )
        with http.stream("GET", path.format(second)) as response:
            wait_until(stack.gateway.watches)
            gates[first].set()  # the second run has waited for it, so all its events are live
            lines = response.iter_lines()
            assert any('"hold"' in line for line in lines)
            wait_until(lambda: passed and not any(each() for each in passed))
    gates[second].set()


def test_the_keys_are_read_while_requests_hold_all_their_connections(stack):
    state = stack.gateway.app.state
    with ExitStack() as held:
        for _ in range(state.backend.ledger.engine.pool.size()):
            held.enter_context(state.backend.ledger.connect())
        assert state.stored_keys.read().exception(60) is None


def test_a_stalled_reader_is_cut_and_no_more_is_made_for_it(stack, monkeypatch):
    monkeypatch.setattr(sse, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(sse, "_STALLED_READER_SECONDS", 0.01)
    seen = []

    async def frames():
        try:
            while True:
                seen.append("made")
                yield b"data: 1\n\n"
        finally:
            seen.append("closed")

    async def send(message):
        if message["type"] == "http.response.body":
            await asyncio.Future()

    scope = {"type": "http", "app": stack.gateway.app, "state": {"caller": Caller("")}}
    asyncio.run(asyncio.wait_for(sse.with_streams(sse.streaming(frames()))(scope, asyncio.Future, send), 60))
    assert seen == ["made", "closed"]


def test_a_refusal_closes_the_frames_while_a_heartbeat_waits_for_a_stalled_reader(stack, monkeypatch):
    monkeypatch.setattr(sse, "HEARTBEAT_SECONDS", 0.01)
    app, closed, sent = stack.gateway.app, asyncio.Event(), []

    async def frames():
        try:
            yield await asyncio.Future()
        finally:
            closed.set()

    async def send(message):
        if message.get("body") == b": ping\n\n":
            monkeypatch.setattr(app.state.refusals, "is_stopping", lambda: True)
            await closed.wait()
        sent.append(message.get("body"))

    stream = sse.with_streams(sse.streaming(frames(), if_cut_short=lambda cause: str(cause).encode()))
    scope = {"type": "http", "app": app, "state": {"caller": Caller("")}}
    asyncio.run(asyncio.wait_for(stream(scope, asyncio.Future, send), 30))
    assert sent[-1] == b"The gateway is stopping."


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems count open files differently.")
def test_serve_takes_all_the_files_it_may_says_if_they_are_few_and_ends_its_streams_on_sigterm(fleet):
    gateway = fleet.start(sys.executable, "-c", SERVE_WITH_LIMITS).wait_for("is ready").wait_for("only 500 files")
    url, chat = re.search(r"http://\S+", gateway.output)[0], {"model": "a", "stream": True}
    path = f"/v1/runs/{fleet.client.submit('a', 'Hi').run_id}/events"
    with httpx.Client(base_url=url, timeout=60, limits=httpx.Limits(max_connections=None), **NO_TLS) as http:
        streams = [http.send(http.build_request("GET", path), stream=True) for _ in range(100)]
        with http.stream(
            "POST", "/v1/chat/completions", json=chat | {"messages": [{"role": "user", "content": "Hi"}]}
        ) as last:
            gateway.process.terminate()
            assert b"The gateway is stopping." in last.read()
        assert {each.status_code for each in streams if b": end" not in each.read()} == {200}
