"""Webhooks, against a receiver on loopback."""

import base64
import json
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from agent_core import Agent, RunStatus, tool
from agent_core.errors import ModelProviderError
from agent_core.models.base import Reply
from agent_core.support.ids import new_id
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, Settings, SetupError
from agent_workers.testing import embedded
from agent_workers.worker import notifications as errands
from agent_workers.worker import webhooks
from agent_workers.worker.webhook_secrets import check_secrets, sign
from tests.celery.support import PATIENCE
from tests.support.services import free_port
from tests.support.waiting import wait_until

SECRETS = {tenant: "whsec_" + base64.b64encode(f"secret of {tenant:>14}".encode()).decode() for tenant in ("", "acme")}


class Receiver(ThreadingHTTPServer):
    """Each of its URLs gives the answers that it was made with, and then 204. A pair adds a Retry-After."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.answers, self.requests = defaultdict(list), defaultdict(list)

    def url(self, *answers):
        url = f"http://{self.host}/{new_id()}?token=hush"
        self.answers[url] = list(answers)
        return url

    def events(self, url, count=1, tenant=""):
        wait_until(lambda: len(self.requests[url]) >= count, PATIENCE)
        return [Webhook(SECRETS[tenant]).verify(*request) for request in self.requests[url]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = f"http://{self.server.host}{self.path}"
        self.server.requests[url].append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
        answer = self.server.answers[url].pop(0) if self.server.answers[url] else 204
        if answer == "silence":
            self.rfile.read()
            return
        answer, *retry_after = answer if isinstance(answer, tuple) else (answer,)
        self.send_response(200 if answer == "flood" else answer)
        for value in retry_after:
            self.send_header("retry-after", value)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        with suppress(OSError):
            while answer == "flood":
                self.wfile.write(bytes(65536))

    def log_message(self, *_):
        pass


@tool(requires_confirmation=True)
def refund() -> str:
    return "refunded"


def refuse(request):
    raise ModelProviderError("The model is away.", 400)


AGENTS = [
    Agent(name="plain", model=ScriptedModel("Hello")),
    Agent(name="wordy", model=ScriptedModel(Reply("First,", cut=True))),
    Agent(name="broken", model=ScriptedModel(refuse)),
    Agent(name="careful", model=ScriptedModel(call("refund"), "Done"), tools=[refund]),
]
CLOSED = f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def urls(module_redis, module_database):
    return {"redis_url": module_redis.url, "database_url": module_database}


@pytest.fixture(scope="module")
def worker_settings(receiver, urls):
    with embedded(AGENTS, **urls, webhook_hosts=[receiver.host, CLOSED], webhook_secrets=SECRETS) as client:
        yield client._backend.settings


@pytest.fixture
def client(worker_settings, urls, monkeypatch):
    """It has no settings for webhooks."""
    monkeypatch.setattr(errands, "_DELAYS", (0, 0))
    with Client(**urls) as client:
        yield client


def tries(run):
    """Once there will be no more."""

    def over():
        steps = [step for step in run.steps() if step.name == "webhook"]
        return steps if steps and steps[-1].status in ("completed", "failed") else None

    return [(step.status, step.error) for step in wait_until(over, PATIENCE)]


def test_a_completed_run_sends_a_signed_event_with_its_metadata(client, receiver):
    run = client.submit("plain", "Hi", webhook=(url := receiver.url()), metadata={"order": "7 ☕"})
    [event] = receiver.events(url)
    data = {"run_id": run.run_id, "status": "COMPLETED", "metadata": {"order": "7 ☕"}, "error": None}
    assert event == {"type": "run.completed", "timestamp": event["timestamp"], "data": data}
    assert tries(run) == [("completed", None)]


def test_an_answer_that_the_token_limit_cut_is_marked(client, receiver):
    client.submit("wordy", "Hi", webhook=(url := receiver.url()))
    [event] = receiver.events(url)
    assert (event["type"], event["data"]["finish_reason"]) == ("run.completed", "length")


def test_a_failed_run_sends_its_error(client, receiver):
    client.submit("broken", "Hi", webhook=(url := receiver.url()))
    [event] = receiver.events(url)
    assert event["type"] == "run.error"
    assert event["data"]["error"] == {"code": "model_error", "message": "The model is away."}


def test_a_pause_and_the_ending_are_two_events_with_two_ids(client, receiver):
    run = client.submit("careful", "Refund", webhook=(url := receiver.url()))
    receiver.events(url)
    run.cancel()
    assert [event["type"] for event in receiver.events(url, 2)] == ["run.paused", "run.cancelled"]
    assert len({headers["webhook-id"] for _, headers in receiver.requests[url]}) == 2


def test_each_tenant_signs_with_its_own_secret(client, receiver, urls):
    with Client(**urls, tenant="acme") as acme:
        acme.submit("plain", "Hi", webhook=(url := receiver.url()))
    assert receiver.events(url, tenant="acme")
    with pytest.raises(WebhookVerificationError):
        receiver.events(url, tenant="")


def test_during_a_rotation_a_receiver_may_have_either_secret(client, receiver, worker_settings, monkeypatch):
    both = Settings(_env_file=None, webhook_secrets={"": list(SECRETS.values())})
    monkeypatch.setattr(worker_settings, "webhook_secrets", both.webhook_secrets)
    client.submit("plain", "Hi", webhook=(url := receiver.url()))
    assert receiver.events(url, tenant="") == receiver.events(url, tenant="acme")


def test_every_try_has_the_same_id_and_body_and_no_redirect_is_followed(client, receiver):
    run = client.submit("plain", "Hi", webhook=(url := receiver.url(500, 307)))
    assert tries(run) == [
        ("retried", "127.0.0.1 answered 500."),
        ("retried", "127.0.0.1 answered 307. Redirects aren't followed."),
        ("completed", None),
    ]
    assert len({(body, headers["webhook-id"]) for body, headers in receiver.requests[url]}) == 1
    assert f"http://{receiver.host}/elsewhere" not in receiver.requests


def backoff(run):
    *_, tried, waiting = wait_until(lambda: (steps := run.steps())[-1].status == "delayed" and steps)
    return (waiting.not_before - tried.finished_at).total_seconds()


def test_the_backoff_is_a_delayed_step_in_the_ledger_and_differs_between_runs(client, receiver, monkeypatch):
    monkeypatch.setattr(errands, "_DELAYS", (3600,))
    one, other = (backoff(client.submit("plain", "Hi", webhook=receiver.url(503))) for _ in range(2))
    assert 3600 <= min(one, other) < max(one, other) <= 3600 * 1.2


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [((429, "900"), 900), ((503, "1"), 100), ((503, "soon"), 100), ((429, "999999999999"), 12 * 3600)],
)
def test_retry_after_can_put_the_next_try_off_by_up_to_half_a_day(client, receiver, monkeypatch, answer, seconds):
    monkeypatch.setattr(errands, "_DELAYS", (100,))
    assert seconds <= backoff(client.submit("plain", "Hi", webhook=receiver.url(answer))) <= seconds * 1.2


def test_retry_after_may_be_a_date(client, receiver):
    url = receiver.url((503, formatdate(time.time() + 3600, usegmt=True)))
    assert 3500 < backoff(client.submit("plain", "Hi", webhook=url)) <= 3600 * 1.2


def test_retry_after_adds_no_try(client, receiver):
    run = client.submit("plain", "Hi", webhook=receiver.url(500, 500, (429, "60")))
    assert [status for status, _ in tries(run)] == ["retried", "retried", "failed"]


def test_a_receiver_that_is_down_is_given_up_without_harm_to_the_run(client, caplog):
    run = client.submit("plain", "Hi", webhook=f"http://{CLOSED}/?token=hush")
    found = tries(run)
    assert [status for status, _ in found] == ["retried", "retried", "failed"]
    assert "127.0.0.1 can't be reached" in found[-1][1]
    assert "hush" not in json.dumps(found) + caplog.text
    assert run.result().status is RunStatus.completed


def test_gone_ends_the_tries(client, receiver):
    assert [status for status, _ in tries(client.submit("plain", "Hi", webhook=receiver.url(410)))] == ["failed"]


def test_a_silent_receiver_is_left_after_the_time_allowed(client, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 0.3)
    run = client.submit("plain", "Hi", webhook=receiver.url("silence"))
    assert tries(run)[0] == ("retried", "127.0.0.1 didn't answer within 0.3 s.")


def test_an_endless_answer_is_not_read(client, receiver):
    assert tries(client.submit("plain", "Hi", webhook=receiver.url("flood"))) == [("completed", None)]


def test_the_worker_checks_the_host_again(client, receiver, worker_settings, monkeypatch):
    monkeypatch.setattr(worker_settings, "webhook_hosts", [])
    [(status, error)] = tries(client.submit("plain", "Hi", webhook=(url := receiver.url())))
    assert (status, receiver.requests[url]) == ("failed", [])
    assert "WEBHOOK_HOSTS" in error


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://localhost:{port}/hush", "localhost:.* isn't among"),
        ("http://127.0.0.1/hush", "127.0.0.1:80 isn't among"),
        ("http://user:hush@127.0.0.1:{port}/", "password"),
        ("ftp://127.0.0.1:{port}/hush", "must be a URL"),
        ("127.0.0.1:{port}/hush", "URL"),
        ("http://127.0.0.1:{port}/hush\r\n", "valid URL"),
        ("", "must be a URL"),
    ],
)
def test_submit_refuses_a_webhook_that_isnt_allowed(client, receiver, url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        client.submit("plain", "Hi", webhook=url.format(port=receiver.server_port), tags=["refused"])
    assert "hush" not in str(refusal.value)
    assert client.list(tag="refused") == []


def test_submit_refuses_a_webhook_of_a_tenant_without_a_secret(client, receiver, urls):
    with Client(**urls, tenant="new") as new, pytest.raises(ValueError, match=r"tenant 'new' in .*WEBHOOK_SECRETS"):
        new.submit("plain", "Hi", webhook=receiver.url())


@pytest.mark.parametrize(
    "setting",
    [
        {"webhook_hosts": "http://127.0.0.1/"},
        *({"webhook_secrets": {"": wrong}} for wrong in ("whsec_h", [SECRETS[""], "whsec_h"], [])),
    ],
)
def test_a_worker_with_a_wrong_setting_doesnt_start(setting):
    with pytest.raises(SetupError, match=next(iter(setting)).upper()), embedded(AGENTS, **setting):
        pass


def test_a_worker_with_a_weak_secret_starts_and_warns_without_quoting_it(caplog):
    with embedded(AGENTS, webhook_secrets={"acme": [SECRETS["acme"], "hunter22"]}):
        assert "Secret 2 of tenant 'acme' in AGENT_WORKERS_WEBHOOK_SECRETS gives a 6-byte key" in caplog.text
    assert "hunter22" not in caplog.text
    assert "Secret 1" not in caplog.text


@pytest.mark.parametrize(
    ("secret", "fault"),
    [
        ("whsec_" + "A" * 32, None),
        ("whsec_" + "A+/A" * 21 + "AA==", None),
        ("A" * 43, None),
        ("whsec_" + "A" * 31 + "=", "23-byte key"),
        ("whsec_" + "A" * 87 + "=", "65-byte key"),
        ("whsec_" + "A" * 39 + "-_-_=", "URL-safe"),
        ("whsec_" + "A" * 28 + "-_-_", "URL-safe.* 21-byte key"),
        ("whsec_" + "A" * 43 + "=\n", "isn't standard base64"),
    ],
)
def test_a_secret_should_be_24_to_64_bytes_in_standard_base64(secret, fault):
    warnings = check_secrets(Settings(_env_file=None, webhook_secrets={"": secret}))
    assert [bool(re.search(fault, warning)) for warning in warnings] == [True] * bool(fault)


@pytest.mark.parametrize(
    ("secret", "signature"),
    [
        ("hunter22", "v1,/j6fTpZWAgKmrRu50oVRxfpGssd6LOKXF4TBywsexmw="),
        ("whsec_YWJj", "v1,y0xPQjC6axucWW2q7qembctqkRJTfVrK2U0Yiu9edsc="),
        ("whsec_q83v-_-_ASNFZ4mrze8BI0VniavN7wEj", "v1,D6kzUpbz67oNybjuV5pPATAcgPjpE4Lk+nR6PrscQsI="),
    ],
)
def test_a_weak_secret_signs_as_it_did_in_the_first_release(secret, signature):
    settings = Settings(_env_file=None, webhook_secrets={"": secret})
    assert sign(settings, "", "msg_1", datetime(2030, 1, 1, tzinfo=UTC), "{}") == signature
