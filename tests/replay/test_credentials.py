"""An export can go into a repository."""

import json
import socket
from dataclasses import replace

import pytest

from agent_core import AuthenticationError, Image, ToolContext, tool
from agent_core.support.credentials import Credentials, without_echoed_keys
from agent_core.testing import call, replay
from agent_workers.testing import embedded
from tests.celery.test_webhooks import SECRETS
from tests.scenarios.scripts import make, transfer
from tests.support.waiting import wait_until


def test_no_credential_is_exported(stage):
    def log_in(agent, context: ToolContext) -> str:
        agent.session_state["login"] = {"refresh_token": "SECRET-state-edit"}
        context.step("log in", str, "SECRET-step")
        return "In"

    def fetch() -> str:
        raise OSError("403 for https://me:SECRET-url@files.test/a?page=2&X-Amz-Signature=SECRET-signed")

    @tool(requires_user_input=True, user_input_fields=["password"])
    def unlock(password: str) -> str:
        return "Open"

    helper = make(AuthenticationError("Incorrect API key provided: SECRET0123456789.", 401), name="helper")
    replies = [call("log_in"), call("fetch"), call("unlock"), transfer("helper")], OSError("Bearer SECRET.header.1")
    agent = make(*replies, tools=[log_in, fetch, unlock], team=[helper], add_context=True)
    run = stage.submit(
        agent,
        [{"type": "image_url", "image_url": {"url": "https://files.test/b.png?sig=SECRET-part"}}],
        images=[Image(url="https://files.test/a.png?token=SECRET-image")],
        context={"db": "SECRET-context"},
        metadata={
            "headers": {"Authorization": "Bearer SECRET-metadata"},
            "page": 3,
            "auth": {"as": "ann@a.test", "x": "SECRET"},
        },
        user_id="ann@a.test",
        session_state={
            "dsn": "postgresql://app:SECRET-dsn@db/app",
            "stripe_key": "SECRET-of-16-or-more",
            "sort_key": "id",
        },
    )
    stage.work()
    [waiting] = run.result(0).tools_requiring_user_input
    waiting.user_input_schema[0].value = "SECRET-typed"
    run.resume([waiting])
    stage.work()

    document = run.export()
    assert "SECRET" not in json.dumps(document)
    exported = document["run"]
    assert (exported["context_keys"], exported["metadata"]["page"]) == (["db"], 3)
    assert (exported["session_state"]["set"]["sort_key"], exported["user_id"]) == ("id", "ann@a.test")
    assert exported["error"]["message"] == "OSError: Bearer [hidden]"
    assert "files.test/a?page=2&X-Amz-Signature=[hidden]" in exported["replies"][0]["calls"][1]["result"]


def test_a_webhook_is_left_out_even_when_it_fails():
    with socket.socket() as held:  # it doesn't listen
        held.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{held.getsockname()[1]}"
        with embedded(make("Done"), webhook_hosts=[host], webhook_secrets={"": SECRETS[""]}) as client:
            run = client.submit("Ada", "Hi", webhook=f"http://{host}/SECRET")
            wait_until(lambda: any(step.error for step in run.steps()), 60)
            exported = run.export()
    assert "failed_attempts" not in exported["run"]
    assert "SECRET" not in json.dumps(exported)


@pytest.mark.parametrize("fails", [False, True])
def test_a_credential_in_a_result_is_hidden_in_later_runs_and_in_forks_too(stage, fails):
    def fetch() -> str:
        text = 'No way to redis://:SECRET-url@r.test, host=db password=Pa$$SECRET or {"access_token": "SECRET-json"}'
        if fails:
            raise OSError(text)
        return text

    replies = call("fetch"), "I was given SECRET-json."
    agent = make(*replies, tools=[fetch], instructions="Use sk-live-SECRET0123456789", add_history_to_messages=True)
    first, second = (stage.submit(agent, "Hi", session_id="s") for _ in range(2))
    stage.work()
    fork = first.fork(2)
    stage.work()
    for run in (first, second, fork):
        exported = json.dumps(run.export())
        assert "redis://[hidden]@r.test, host=db password=[hidden] or" in exported
        assert "SECRET" not in exported


def test_a_replay_warns_of_a_hidden_argument(record):
    def log_in(password: str) -> str:
        return "In"

    helper = make(call("log_in", password="SECRET-typed"), "Done", tools=[log_in], name="helper")
    path = record(agent := make(transfer("helper"), "Done", team=[helper]), "It is SECRET-typed.")
    assert "SECRET" not in path.read_text()
    with pytest.warns(match="lacks an argument of log_in"):
        replay(agent, path)


def test_the_conversation_is_kept_but_for_a_credential_that_the_run_was_given(record):
    said = "My token: abc123def456ghi, see https://a.test/?key=7"
    path = record(make("Noted", add_context=True), said, context={"api_key": 'SECRET-"1"', "plan": "gold"})
    run = json.loads(path.read_text())["run"]
    assert run["message"] == said
    assert json.loads(run["message_as_sent"].partition("Context:")[2]) == {"api_key": "[hidden]", "plan": "gold"}


def test_a_replay_takes_what_was_left_out_from_the_agent_and_warns_without_it(record):
    def read(agent) -> str:
        return f"{agent.context.get('plan')} {len(agent.session_state.get('token', ''))}"

    helper = make(call("read"), lambda request: request.messages[-1].text, tools=[read], name="helper")
    agent = make([call("read"), transfer("helper")], "Done", tools=[read], team=[helper])
    path = record(agent, context={"plan": "gold"}, session_state={"token": "abc"})

    with pytest.warns(match=r"lacks context\['plan'\], session_state\['token'\]"):
        replay(agent, path)
    replay(replace(agent, context={"plan": "gold"}, session_state={"token": "xyz"}), path, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "This model's maximum context length is 128000 tokens.",
        "Order 8c1f5c0e-5b0a-4f0e-9d43-6f1f0c7a2b19 is unknown.",
        "Basic authentication is off, see https://a.test/docs?page=2 or write to help@a.test.",
        "KeyError: 'customer_address'",
        "duplicate key value ORDER-2026-000123",
        "gpt-4o-2024-08-06 has used its tokens",
        "sk-1000-blue-large-cotton on the plan Basic 2026-annual",
        "https://a.test/?sort_key=price_descending&monkey=1",
        '{"url":"https://a.test","email":"ann@a.test"}',
        "connect(password=settings.DB_PASSWORD, token=get_token()) in PWD=/home/ann",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert without_echoed_keys(text) == Credentials().hidden_everywhere(text) == text


def test_keys_and_tokens_that_name_data_are_left_alone():
    names = ("s3_key", "idempotency_key", "cache_key", "nextPageToken")
    state, credentials = dict.fromkeys(names, "invoices/2026/0001.pdf"), Credentials()
    state["result"] = '{"key": "SUPPORT-1234", "next_page_token": "eyJwYWdlIjoyLCJzaXplIjo1MH0", "token": "USDC"}'
    assert credentials.hidden_everywhere(credentials.hidden_in(state)) == state
