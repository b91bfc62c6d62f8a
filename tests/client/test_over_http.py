"""What only a client of the gateway meets: keys, restarts, and answers that are lost or cut short."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

import httpx
import pytest
from opentelemetry import trace

from agent_core import RunEvent
from agent_workers import Client, Unauthorized, Unavailable
from agent_workers.client import connection
from agent_workers.errors import SetupError
from agent_workers.ledger import reads
from tests.support.gateway import STORY, gates
from tests.support.waiting import wait_until


@contextmanager
def proxy(url, alter):
    """`alter(path, response)` gives the response to pass on, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            answer = upstream.request(self.command, self.path, content=body, headers=dict(self.headers))
            if response := alter(self.path, answer):
                self.send_response(response.status_code)
                self.send_header("Content-Type", response.headers["content-type"])
                self.end_headers()
                self.wfile.write(response.content)

        do_GET = do_POST = forward

    with httpx.Client(base_url=url, timeout=60) as upstream, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_submit_whose_answer_is_lost_starts_one_run(stack, tenant):
    fates = iter([None, httpx.Response(502, text="Bad gateway"), "pass", None, "pass"])

    def lose(path, response):
        return response if (fate := next(fates)) == "pass" else fate

    with proxy(stack.gateway.url, lose) as url, Client(url=url, api_key=tenant.key) as client:
        runs = [client.submit("echo", "One"), *client.submit_many("echo", ["Two", "Two"])]

    assert [run.run_id for run in tenant.client().list()] == [run.run_id for run in reversed(runs)]


def test_a_resume_whose_answer_is_lost_is_not_sent_again(stack, tenant):
    paused = tenant.client().submit("refunds", "Go").result()

    with (
        proxy(stack.gateway.url, lambda path, response: None if "resume" in path else response) as url,
        Client(url=url, api_key=tenant.key) as client,
        pytest.raises(Unavailable),
    ):
        client.get(paused.run_id).resume(paused.tools)


def test_a_stream_that_is_cut_anywhere_goes_on_with_no_gap_or_repeat(stack, tenant, connect):
    run = tenant.client().submit("story", "Go")
    whole, cuts = list(run.events()), iter([0, 100, 450, 20])

    def cut(path, response):
        content = response.content[: next(cuts, None)] if "events" in path else response.content
        return httpx.Response(200, content=content, headers={"content-type": response.headers["content-type"]})

    with proxy(stack.gateway.url, cut) as url:
        events = list(connect(url=url, api_key=tenant.key).get(run.run_id).events())

    assert events == whole
    assert "".join(event.content for event in events if event.event is RunEvent.run_response_content) == STORY


def test_readers_and_waiters_outlast_a_restart_of_the_gateway(stack, connect):
    gateway, answers = stack.another_gateway(), []
    run = connect(url=gateway.url).submit("held", "Go")
    events = run.events()
    before = list(takewhile(lambda event: event.event is not RunEvent.tool_call_started, events))
    with Client(url=gateway.url) as other:
        waiter = threading.Thread(target=lambda: answers.append(other.get(run.run_id).result().content))
        waiter.start()
        wait_until(lambda: gateway.watches() == 2)

        with gateway.stopped():
            gates[run.run_id].set()
        waiter.join()

    assert answers == ["Before. After."]
    assert [event.id for event in events] == [event.id for event in run.events()][len(before) + 1 :]


def test_a_large_batch_is_sent_in_parts(stack, tenant, monkeypatch):
    monkeypatch.setattr("agent_workers.client.http._BATCH_ITEMS", 2)
    messages, sizes = ["a", "b", "c", "d" * 999_999, "e"], []

    def count(path, response):
        sizes.append(len(response.json()["items"]))
        return response

    with proxy(stack.gateway.url, count) as url, Client(url=url, api_key=tenant.key) as client:
        assert [run.message for run in client.submit_many("context", messages)] == messages
    assert sizes == [2, 1, 1, 1]


def test_the_callers_trace_reaches_the_run(stack, tenant):
    caller = trace.SpanContext(trace_id=0xABC, span_id=0xDEF, is_remote=False, trace_flags=trace.TraceFlags(1))
    with trace.use_span(trace.NonRecordingSpan(caller)):
        run = tenant.client().submit("echo", "Hi")

    ledger = stack.gateway.app.state.backend.ledger
    spec = reads.state(ledger, reads.run(ledger, tenant.name, run.run_id)).spec
    assert spec.trace["traceparent"].startswith(f"00-{0xABC:032x}-")


def test_a_wrong_key_or_url_is_named_without_its_secret(stack, tenant, closed_port, monkeypatch):
    monkeypatch.setattr(connection, "CALL_RETRY_SECONDS", 0.1)
    mistakes = [
        (Unauthorized, "key is wrong", {"url": stack.gateway.url, "api_key": "secret"}),
        (Unauthorized, "Send an API key", {"url": stack.gateway.url}),
        (SetupError, "Check the url", {"url": f"{stack.gateway.url}/api"}),
        (Unavailable, f"127.0.0.1:{closed_port}", {"url": f"http://me:secret@127.0.0.1:{closed_port}"}),
        (ValueError, "such as http://", {"url": stack.gateway.url.removeprefix("http://")}),
        (ValueError, "api_key", {"url": stack.gateway.url, "api_key": "secret\nmore"}),
        (ValueError, "needs url", {"api_key": "secret"}),
        (ValueError, "only api_key", {"url": stack.gateway.url, "tenant": "acme"}),
    ]
    for kind, words, options in mistakes:
        with pytest.raises(kind, match=words) as raised, Client(**options) as client:
            client.list()
        assert "secret" not in str(raised.value)

    with Client(url=f"{stack.gateway.url}/v1/", api_key=f"{tenant.key}\r\n") as client:
        assert client.list() == []
