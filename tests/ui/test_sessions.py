"""A session's page."""

import re

import pytest
from playwright.sync_api import expect

from agent_core import Agent, Image, Message
from agent_core.storage.sql import SqliteStorage
from agent_core.testing import ScriptedModel, call
from tests.support.waiting import wait_until
from tests.ui.agents import AGENTS, MARKUP, agent, hand_to
from tests.ui.support import words
from tests.ui.test_pages import follow, listed


def look_up(order: int) -> str:
    return f"Order {order} has left"


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    store = SqliteStorage("sessions", db_file=tmp_path_factory.mktemp("own") / "sessions.db")
    return [
        *AGENTS,
        agent("chat", add_history_to_messages=True, instructions="Be brief"),
        agent("tracker", call("look_up", order=7), tools=[look_up]),
        agent(
            "router", hand_to("expert"), team=[Agent(name="expert", model=ScriptedModel("42"), respond_directly=True)]
        ),
        agent("private", storage=store, add_history_to_messages=True),
    ]


def say(client, agent, *messages, session_id="s", **options):
    runs = [client.submit(agent, message, session_id=session_id, **options) for message in messages]
    list(client.as_completed(runs))
    return runs


def said(page):
    return re.findall(r'<p class="text" dir="auto">([^<]*)', page.text)


def test_a_session_is_read_in_order_from_the_list_and_from_a_run(sized_page, client, monkeypatch):
    monkeypatch.setattr("agent_workers.ui.session_page._RUNS_PER_PAGE", 2)
    page, texts = sized_page, sized_page.locator(".said .text")
    first, *_ = say(client, "chat", "One", MARKUP, "Three", session_id="a/b c?d#é%2F" + "long" * 30)

    page.goto("/ui")
    page.get_by_role("link", name=first.session_id).first.click()
    expect(texts).to_have_text([MARKUP, f"Heard: {MARKUP}", "Three", "Heard: Three"])
    page.get_by_role("link", name="Earlier").first.click()
    expect(texts).to_have_text(["One", "Heard: One", MARKUP, f"Heard: {MARKUP}"])
    page.get_by_role("link", name="Open the run").first.click()
    expect(page).to_have_url(f"/ui/runs/{first.run_id}")
    page.get_by_role("link", name=first.session_id).click()
    expect(page.locator(":target")).to_contain_text("Heard: One")


def test_a_session_whose_id_is_two_dots_has_a_page(page, client):
    say(client, "chat", "Hi", session_id="..")
    page.goto("/ui")
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.locator(".said.agent")).to_contain_text("Heard: Hi")


def test_pruned_failed_and_unfinished_runs_keep_their_places(client, http):
    say(client, "tracker", "Where?", images=[Image(content=b"\x89PNG\r\n\x1a\n")])
    client._backend.prune(0)
    runs = [
        *say(client, "failer", "Sure?"),
        *(client.submit("holder", text, session_id="s") for text in ("Go", "Next")),
    ]

    page = http.get("/ui/sessions/s")

    assert said(page)[:5] == ["Where?", "Order 7 has left", "Heard: Order 7 has left", "Sure?", "Go"]
    assert (said(page)[-1], listed(page)) == ("Next", [run.run_id for run in runs])
    assert all(each in words(page) for each in ("pruned", "Attached: image", "HTTP 400: The model is overloaded"))


def test_a_cancelled_runs_call_says_what_became_of_it(client, http):
    [run] = say(client, "refunder", "Refund")
    run.cancel()
    assert "It never started: it was waiting for approval." in words(http.get("/ui/sessions/s"))


def test_a_run_that_is_cancelled_in_the_queue_stays_behind_the_one_that_it_waited_for(client, http, tenant):
    first, second = (client.submit("holder", text, session_id="s") for text in ("First", "Second"))
    second.cancel()
    wait_until(lambda: ("persist", "completed") in [(step.kind, step.status) for step in second.steps()])
    tenant.release()
    first.result()
    assert listed(http.get("/ui/sessions/s")) == [first.run_id, second.run_id]


def test_an_answer_that_a_member_gave_directly_is_not_folded_away(client, http):
    say(client, "router", "How much?")
    assert words(http.get("/ui/sessions/s")).endswith("router 42")


def test_a_forks_session_has_the_conversation_that_it_began_with(client, http):
    _, original = say(client, "chat", "One", "Two")
    fork = original.fork(at=1, message="Three")
    fork.result()
    assert said(http.get(f"/ui/sessions/{fork.session_id}")) == ["One", "Heard: One", "Two", "Three", "Heard: Three"]
    assert "No text" not in http.get("/ui").text


def test_an_agents_own_store_is_named_as_the_reason_for_what_is_missing(client, http):
    say(client, "private", "One", "Two")
    page = http.get("/ui/sessions/s")
    assert (said(page), "a store of its own" in page.text) == (["One", "Heard: One", "Two", "Heard: Two"], True)

    client._backend.prune(0)
    page = http.get("/ui/sessions/s")
    assert (page.status_code, "an agent's own store" in words(page)) == (404, True)


def test_a_chat_that_the_caller_sends_again_is_folded_away(client, http):
    chat = [Message(role=role, content=text) for role, text in [("user", "A"), ("assistant", "B"), ("user", "C")]]
    say(client, "echo", None, messages=chat)

    folded, _, rest = words(http.get("/ui/sessions/s")).partition("User C")

    assert (folded.endswith("2 earlier messages came with this request User A echo B "), rest) == (
        True,
        " echo Heard: C",
    )


def test_a_long_text_of_a_pruned_run_can_be_read_whole(client, http):
    say(client, "echo", "word " * 2000 + "the end")
    client._backend.prune(0)
    page = http.get("/ui/sessions/s")
    assert ("the end" in page.text, "the end" in follow(http, page, "Show all of it").text) == (False, True)


def test_a_session_is_its_tenants_alone(site, client, http):
    say(client, "echo", "Mine")
    http.post("/ui/sign-in", data={"key": site.unused.pop()[1]})
    assert [http.get(f"/ui/sessions/{each}").status_code for each in ("s", "%00", "")] == [404] * 3
